"""The JSON Lines protocol."""

import json
import math
import random
import struct
import subprocess

from support import PROGRAM, ProgramTest, ask, ask_all, json_lines, npy, tokdraw

GREEDY = {"temperature": 0}


def probs_of(reply, step=0):
    return {int(token): p for token, p in reply["steps"][step]["probs"].items()}


class Lines(ProgramTest):
    def test_a_reply_comes_before_the_next_request_is_sent(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([PROGRAM, "run"], **pipes) as process:
            for best in (0, 1):
                request = {"logits": [1 - best, best], "params": GREEDY}
                process.stdin.write(json.dumps(request).encode() + b"\n")
                process.stdin.flush()
                self.assertEqual(json.loads(process.stdout.readline())["tokens"], [best])
        self.assertEqual(process.returncode, 0)

    def test_a_broken_line_fails_alone(self):
        broken = {
            b'{"logits": [1, 2': "found the end",
            b'{"logits": [1,, 2]}': "column 15",
            b'{"logits": [1 2]}': "bad JSON",
            b"{'logits': [1]}": "double quotes",
            b'{"id": "\xff", "logits": [1]}': "UTF-8",
            b'{"id": "\\x", "logits": [1]}': "escape",
            b'{"logits": [1]} {}': "nothing more",
            b'{"logits": [1]}\0': "NUL",
            b"[1, 2]": "expected an object",
            b'{"logits": [1], "logits": [2]}': "twice",
            b"[" * 100_000: "limit of 64",
        }
        done = tokdraw("run", stdin=b"".join(line + b'\n{"logits": [0]}\n' for line in broken))
        replies = json_lines(done.out)
        self.assertEqual(done.returncode, 1)
        self.assertEqual([reply["tokens"] for reply in replies[1::2]], [[0]] * len(broken))
        for reply, cause in zip(replies[::2], broken.values(), strict=True):
            self.assertIn(cause, reply["error"]["message"])

    def test_windows_lines_blank_lines_and_no_last_newline(self):
        text = '\ufeff{"id": [1,\r2], "logits": [0]}\r\n\r\n  \n{"id": 2, "logits": [0]}'
        out = self.succeeds("run", stdin=text)
        self.assertEqual([reply["id"] for reply in json_lines(out)], [[1, 2], 2])
        self.assertNotIn("\r", out)

    def test_any_id_is_echoed_also_with_an_error(self):
        ids = [None, 2**70 + 1, -0.5, 'a\0"b\\, :€', {"a": [1, {"b": "]}"}]}, True, []]
        for logits in ([0], ["nan"]):
            replies = ask_all([{"logits": logits, "id": value} for value in ids])
            self.assertEqual([reply["id"] for reply in replies], ids)

    def test_each_bad_field_is_named(self):
        causes = [
            ({"logits": None}, "logits"),
            ({"logits": []}, "empty"),
            ({"logits": [[1, 2], [3]]}, "row 1"),
            ({"logits": [1, [2]]}, "both numbers and lists"),
            ({"logits": [[1], 2]}, "outside any row"),
            ({"logits": [1, None]}, '"-inf"'),
            ({"logits": [1, True]}, "token 1"),
            ({"logits": {"file": str(self.folder / "none.npy")}}, "none.npy: No such file"),
            ({"logits": {"file": "-"}}, "standard input"),
            ({"logits": {"file": "a\0b"}}, "NUL"),
            ({"logits": {"path": "a"}}, "path"),
            ({"temperature": 1}, '"temperature"'),
            ({"dtype": "f8"}, "dtype"),
            ({"steps": -1}, "steps"),
            ({"steps": 1.5}, "steps"),
            ({"prompt": "hello"}, "prompt"),
            ({"prompt": [2**31]}, "prompt"),
            ({"output": [2]}, "output"),
            ({"eos": ["a"]}, "eos"),
            ({"vocab": ["a", [256]]}, "token 1"),
            ({"vocab": ["a", "b", "c"]}, "vocab_size"),
            ({"vocab": ["a", "b"], "vocab_size": 1}, "vocab"),
            ({"vocab_size": 3}, "vocab_size"),
            ({"allowed": [0, 1]}, "allowed"),
            ({"allowed": [[2]]}, "allowed"),
            ({"queries": [[2]]}, "queries"),
            ({"drops_first_space": 1}, "drops_first_space"),
            ({"probs": "yes"}, "probs"),
            ({"preset": str(self.folder)}, "directory"),
            ({"dialect": 3}, "dialect"),
            ({"drafts": [0]}, "2 rows"),
            ({"draft_probs": [[1, 0]]}, "need drafts"),
            ({"guidance": {"logits": [0, 1]}}, "scale"),
            ({"guidance": {"logits": [0], "scale": 2}}, "rows of 2"),
        ]
        replies = ask_all([{"logits": [0, 1], **fields} for fields, _ in causes])
        for reply, (fields, cause) in zip(replies, causes, strict=True):
            with self.subTest(fields):
                self.assert_error(reply, "bad_input", cause)

    def test_limits(self):
        self.assert_error(ask(logits=[0], steps=2**24 + 1), "limit", "16777216")

    def test_an_unknown_instruction_set_fails(self):
        self.fails("TOKDRAW_ISA", "run", env={"TOKDRAW_ISA": "mmx"})


class Values(ProgramTest):
    def test_every_bit_of_a_seed_counts(self):
        seeds = [0, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 3, 2**64 - 2]
        request = {"logits": [0] * 100, "steps": 8}
        replies = ask_all([{**request, "params": {"seed": seed}} for seed in seeds])
        self.assertEqual([reply["seed"] for reply in replies], seeds)
        self.assertEqual(len({tuple(reply["tokens"]) for reply in replies}), len(seeds))
        self.assert_error(ask(**request, params={"seed": 2**64}), "bad_parameter", "seed")

    def test_the_system_seed_repeats_the_reply(self):
        first = ask(logits=[0] * 100, steps=8)
        self.assertEqual(ask(logits=[0] * 100, steps=8, params={"seed": first["seed"]}), first)

    def test_infinities_as_strings_and_as_python_writes_them(self):
        for ban, nan in (("-inf", "nan"), (-math.inf, math.nan)):
            self.assertEqual(probs_of(ask(logits=[ban, 0, 0], probs=True)), {1: 0.5, 2: 0.5})
            self.assert_error(ask(logits=[0, nan]), "nan_logits", "step 0")
        biased = ask(logits=[9, 0], params={"logit_bias": {"0": -math.inf}}, probs=True)
        self.assertEqual(probs_of(biased), {1: 1})

    def test_a_survivor_too_unlikely_for_a_float_is_listed(self):
        self.assertEqual(probs_of(ask(logits=[0, -500], probs=True)), {0: 1, 1: 0})

    def test_text_keeps_nul_and_controls(self):
        vocab = ["a\0", [0x1B, 0x22], "\u2028😀", "\0!"]
        rows = [[9 * (token == step) for token in range(4)] for step in range(4)]
        reply = ask(logits=rows, vocab=vocab, params={**GREEDY, "stop": ["\0!"]})
        self.assertEqual(reply["text"], 'a\0\x1b"\u2028😀')
        self.assertEqual((reply["finish_reason"], reply["stop_reason"]), ("stop", "\0!"))

    def check_rounding(self, dtype, values, rounded):
        """At a temperature of the value's own size, a last place shows in the log-probabilities."""

        def request(value, exact):
            params = {"seed": 1, "top_logprobs": 2, "logprobs_mode": "processed"}
            return {"logits": [value, 0], "params": {**params, "temperature": abs(exact)}}

        got = ask_all([{**request(value, value), "dtype": dtype} for value in values])
        self.assertEqual(got, ask_all([request(rounded(value), value) for value in values]))

    def test_f16_rounds_to_nearest_even(self):
        chance = random.Random(1)
        values = [
            chance.randrange(-8191, 8191, 2) * 2.0 ** chance.randint(-38, 2) for _ in range(300)
        ]
        values += [2**-25, 3 * 2**-25, 2**-14 - 2**-26, 2049, 2051, 4095, 65519]
        self.check_rounding("f16", values, lambda x: struct.unpack("e", struct.pack("e", x))[0])
        self.assertEqual(probs_of(ask(logits=[65520, 65504], dtype="f16", probs=True)), {0: 1})

    def test_bf16_rounds_to_nearest_even(self):
        rounded = {257: 256, 259: 260, 257.5: 258, -511: -512, 1 + 2**-9: 1}
        self.check_rounding("bf16", list(rounded), rounded.get)


class Steps(ProgramTest):
    def test_rows_are_reused_in_turn(self):
        reply = ask(logits=[[1, 0], [0, 1]], steps=5, params=GREEDY)
        self.assertEqual((reply["tokens"], reply["finish_reason"]), ([0, 1, 0, 1, 0], None))

    def test_a_finish_ends_the_steps(self):
        reply = ask(logits=[[1, 0], [0, 1]], steps=5, params={**GREEDY, "stop_token_ids": [1]})
        self.assertEqual((reply["tokens"], reply["stop_reason"]), ([0, 1], 1))
        reply = ask(logits=[0], params={"max_tokens": 0})
        self.assertEqual((reply["tokens"], reply["finish_reason"]), ([], "length"))

    def test_queries_are_scored_with_or_without_a_step(self):
        rows = [[0, math.log(3)], [0, 0], [0, 0]]
        for most in (0, 1, 3):
            reply = ask(logits=rows, queries=[[1, 0], [1]], params={"max_tokens": most})
            scores = [[(i, round(math.exp(p), 5)) for i, p in step] for step in reply["queries"]]
            self.assertEqual(scores, [[(1, 0.75), (0, 0.25)], [(1, 0.5)]])
            self.assertEqual(len(reply["tokens"]), most)

    def test_a_decoder_may_drop_the_first_space(self):
        request = {"logits": [1, 0], "vocab": [" no", "x"], "steps": 2, "params": GREEDY}
        self.assertEqual(ask(**request)["text"], " no no")
        self.assertEqual(ask(**request, drops_first_space=True)["text"], "no no")

    def test_a_column_for_a_row_warns(self):
        self.assertIn("transpose", ask(logits=[[1], [2]])["warnings"][0])

    def test_output_resumes_a_generation(self):
        request = {"logits": [0] * 5, "vocab": list("abcde"), "params": {"seed": 3}, "prompt": [1]}
        whole = ask(**request, steps=10)
        rest = ask(**request, steps=6, output=whole["tokens"][:4])
        self.assertEqual((rest["tokens"], rest["text"]), (whole["tokens"][4:], whole["text"][4:]))

    def test_output_past_a_finish_warns(self):
        reply = ask(logits=[0, 0], eos=[1], output=[1, 0, 0])
        self.assertEqual((reply["tokens"], reply["finish_reason"]), ([], "stop"))
        self.assertIn("last 2 ids", reply["warnings"][0])

    def test_each_step_has_its_own_mask(self):
        reply = ask(logits=list(range(70)), steps=4, params=GREEDY, allowed=[[33, 2], None, [0]])
        self.assertEqual(reply["tokens"], [33, 69, 0, 69])
        self.assert_error(
            ask(logits=[0], steps=2, allowed=[None, []]), "no_token_allowed", "step 1"
        )

    def test_padding_is_never_drawn(self):
        self.assertEqual(ask(logits=[0, 1, 9], vocab_size=2, params=GREEDY)["tokens"], [1])
        self.assertEqual(ask(logits=[0, 1, 9], vocab=["a", "b"], params=GREEDY)["text"], "b")

    def test_special_tokens_are_hidden(self):
        reply = ask(logits=[[1, 0], [0, 1]], vocab=["<s>", "b"], special=[0], params=GREEDY)
        self.assertEqual([step["delta"] for step in reply["steps"]], ["", "b"])

    def test_rows_from_a_file(self):
        path = str(self.file("rows.npy", npy([0, 1, 1, 0], (2, 2))))
        self.assertEqual(ask(logits={"file": path}, params=GREEDY)["tokens"], [1, 0])
        self.assertEqual(ask(logits={"file": path, "row": 1}, params=GREEDY)["tokens"], [0])

    def test_params_override_the_preset_which_overrides_flags(self):
        preset = str(self.file("preset.yaml", "top_k: 2\n"))
        layers = [{}, {"preset": preset}, {"preset": preset, "params": {"top_k": 1}}]
        requests = [{"logits": [0] * 9, "probs": True, **layer} for layer in layers]
        self.assertEqual([len(probs_of(r)) for r in ask_all(requests, "--top-k", 3)], [3, 2, 1])


class Speculation(ProgramTest):
    def test_matched_drafts_give_the_plain_steps(self):
        request = {
            "logits": [[0, 0.5, 1]] * 5,
            "vocab": ["a", [0xC3], [0xA9]],
            "probs": True,
            "allowed": [None, [0, 1]],
            "params": {"seed": 5, "repetition_penalty": 1.5, "top_logprobs": 1},
        }
        plain = ask(**request)
        for right in range(5):
            drafts = [(token + (i == right)) % 3 for i, token in enumerate(plain["tokens"][:4])]
            reply = ask(**request, drafts=drafts)
            self.assertEqual(reply["steps"], plain["steps"][: right + 1])
            self.assertEqual(reply["accepted_drafts"], right)

    def test_the_ratio_test(self):
        request = {"logits": [[0, 0, "-inf"]] * 2, "prompt": [0, 0, 0], "draft_position": 3}
        sure = ask(**request, drafts=[1], draft_probs=[[0.25, 0.25, 0.5]])
        self.assertEqual((sure["tokens"][0], sure["accepted_drafts"]), (1, 1))
        refused = ask(**request, drafts=[2], draft_probs=[[0.5, 0, 0.5]])
        self.assertEqual((refused["tokens"], refused["accepted_drafts"]), ([1], 0))

    def test_the_ratio_test_checks_the_position(self):
        request = {"logits": [[0, 0]] * 2, "drafts": [1], "draft_probs": [[0.5, 0.5]]}
        self.assert_error(ask(**request), "bad_input", "draft_position")
        self.assertIn("position", ask(**request, draft_position=1)["error"]["message"])

    def test_guidance(self):
        guidance = {"logits": [0, math.log(2)], "scale": 2}
        reply = ask(logits=[[0, 0], [0, math.log(2)]], guidance=guidance, probs=True)
        self.assertAlmostEqual(probs_of(reply, 0)[0], 2 / 3, places=6)
        self.assertAlmostEqual(probs_of(reply, 1)[0], 1 / 3, places=6)
