"""`sample`, `bench`, the help, and what all commands share."""

import json
import math
import os
import re
import subprocess

from support import PROGRAM, ROOT, ProgramTest, ask, json_lines, tokdraw

GPT2 = ROOT / "data" / "gpt2.safetensors"


class Sample(ProgramTest):
    def rows(self, *words, **options):
        return json_lines(self.succeeds("sample", "--json", *words, **options))

    def test_the_distribution(self):
        logits = " ".join(str(math.log(p)) for p in (0.2, 0.1, 0.6, 0.1))
        (row,) = self.rows("--top-k", 2, stdin=logits)
        self.assertEqual(
            [(t["token"], round(t["prob"], 5)) for t in row["top"]], [(2, 0.75), (0, 0.25)]
        )
        self.assertEqual(row["survivors"], 2)
        self.assertAlmostEqual(row["entropy"], 0.562335, places=5)

    def test_real_rows_draw_what_run_draws(self):
        notes = json.loads(GPT2.with_suffix(".json").read_bytes())
        params = {"seed": 11, "top_p": 0.9, "repetition_penalty": 1.3}
        rows = self.rows(GPT2, "--params", json.dumps(params))
        for index, (row, prompt) in enumerate(zip(rows, notes["prompts"], strict=True)):
            reply = ask(
                logits={"file": str(GPT2), "row": index}, prompt=prompt["ids"], params=params
            )
            self.assertEqual(([row["token"]], row["prompt"]), (reply["tokens"], prompt["text"]))

    def test_text_output(self):
        out = self.succeeds("sample", GPT2, "--row", 0, "--temperature", 0, "--seed", 7)
        self.assertIn('row 0, after "The President of the United States of"\n', out)
        self.assertIn("1 of 50257 tokens survives", out)
        self.assertRegex(out, r'drew 2253 " America" with seed 7 in [\d.]+ microseconds')

    def test_a_drawn_token_is_listed_however_unlikely(self):
        out = self.succeeds("sample", "--show", 1, "--seed", 1, stdin="0 " * 1000)
        self.assertEqual(out.count("0.10%"), 2)
        self.assertEqual(re.search(r"> .* (\d+)\n", out)[1], re.search(r"drew (\d+)", out)[1])

    def test_one_seed_repeats_every_row(self):
        text = ("0 " * 500 + "\n") * 3
        first = self.rows(stdin=text)
        again = self.rows("--seed", first[0]["seed"], stdin=text)
        self.assertEqual([row["token"] for row in again], [row["token"] for row in first])

    def test_a_row_fails_alone(self):
        done = self.fails("row 1", "sample", "--json", "--temp", 0, stdin="1 0\nnan 0\n0 1\n")
        first, failed, last = json_lines(done.out)
        self.assertEqual(
            (first["token"], failed["error"]["code"], last["token"]), (0, "nan_logits", 1)
        )

    def test_prompt_ids_and_padding(self):
        words = (
            "--temp",
            0,
            "--repetition-penalty",
            3,
            "--prompt-ids",
            "[0, 0]",
            "--vocab-size",
            2,
        )
        self.assertEqual(self.rows(*words, stdin="2 1 9")[0]["token"], 1)

    def test_logprobs_and_a_finish(self):
        words = ("--top-logprobs", 1, "--top-k", 1, "--stop-token-ids", 0)
        (row,) = self.rows(*words, stdin="0 0")
        self.assertAlmostEqual(row["logprob"], -math.log(2), places=6)
        self.assertEqual((row["finish_reason"], row["stop_reason"]), ("stop", 0))
        self.assertIn("-0.6931", self.succeeds("sample", *words, stdin="0 0"))

    def test_queries_are_scored_with_or_without_a_draw(self):
        for most in (0, 1):
            words = ("--queries", "1,0", "--max-tokens", most)
            (row,) = self.rows(*words, stdin=f"0 {math.log(3)}")
            scores = [(token, round(math.exp(p), 5)) for token, p in row["queries"]]
            self.assertEqual((scores, "token" in row), ([(1, 0.75), (0, 0.25)], most == 1))
            self.assertIn("-0.6931", self.succeeds("sample", *words, stdin="0 0"))

    def test_warnings_go_to_standard_error(self):
        done = tokdraw(
            "sample", "--preset", self.file("p.json", '{"top_k": 1, "odd": 2}'), stdin="0"
        )
        self.assertEqual(done.returncode, 0)
        self.assertRegex(done.err, "warning: .*odd")

    def test_texts_stay_text(self):
        prompt, text = '\x1b]0;title\x07"\u202e', "\x9b2J\r\n"
        notes = {"prompts": [{"text": prompt}], "tokens": {"0": text, "1": [0xE2, 0x82]}}
        self.file("rows.json", json.dumps(notes))
        path = self.file("rows.txt", "99 0")
        out = self.succeeds("sample", path)
        for escaped in (r'"\x1b]0;title\x07\"\u202e"', r'"\u009b2J\r\n"', r'"\xe2\x82"'):
            self.assertIn(escaped, out)
        (row,) = self.rows(path)
        self.assertEqual((row["prompt"], row["text"]), (prompt, text))

    def test_notes_must_fit_but_other_json_is_left_alone(self):
        path = self.file("rows.txt", "0 1")
        for notes, cause in {
            '{"prompts": [{}, {}]}': "2 for 1 rows",
            '{"tokens": {"2": "a"}}': "0 to 1",
            '{"tokens": {"a": "a"}}': "id",
            '{"prompts": [': "found the end",
        }.items():
            self.file("rows.json", notes)
            self.assertIn("rows.json", self.fails(cause, "sample", path).err)
        self.file("rows.json", '{"tokens": [1, 2]}')
        self.assertEqual(self.rows(path)[0]["survivors"], 2)

    def test_bad_values_are_named(self):
        for words, cause in {
            ("--row", 1): "0 to 0",
            ("--show", "x"): "--show",
            ("--prompt-ids", "1,b"): '"b"',
            ("--vocab-size", 3): "too short",
            ("--top-p", 2): "top_p",
            ("--temprature", 1): "temperature",
            ("--dialect", "klingon"): "klingon",
            ("--preset", "absent\x1b.json"): r"absent\x1b.json: No such file",
        }.items():
            self.fails(cause, "sample", *words, stdin="0 1")

    def test_the_demo(self):
        out = subprocess.check_output(["scripts/demo", PROGRAM], cwd=ROOT).decode()
        self.assertEqual(len(re.findall(r'drew \d+ ".*microseconds', out)), out.count("\n$ "))
        self.assertGreater(out.count("\n$ "), 3)


class Bench(ProgramTest):
    def table(self, *words):
        out = self.succeeds("bench", "--rounds", 3, *words)
        lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in out.splitlines()[5:]]
        for line in lines:
            self.assertGreater(float(line[2]), 0)
        return out.splitlines()[0], [line[:2] for line in lines]

    def test_synthetic_rows_say_so(self):
        heading, lines = self.table("--vocab-size", 1001, "--dtype", "bf16")
        self.assertRegex(heading, "^Synthetic.* 1001 bf16")
        self.assertEqual(lines[:2], [["greedy", "peaked"], ["greedy", "flat"]])

    def test_a_file_with_the_settings_given(self):
        heading, lines = self.table(GPT2, "--row", 2, "--top-k", 5)
        self.assertIn("gpt2.safetensors: 50257 f32", heading)
        self.assertEqual(lines, [["the settings given", "2"]])

    def test_refusals(self):
        self.fails("needs a FILE", "bench", "--row", 1)
        self.fails("bf16 already", "bench", GPT2.with_stem("smollm2"), "--dtype", "f16")
        self.fails("row 0", "bench", "-", stdin="nan 1")


class CommandLine(ProgramTest):
    def test_version(self):
        version = re.search(r'TOKDRAW_VERSION "(.*)"', (ROOT / "include/tokdraw.h").read_text())[1]
        self.assertIn(f"tokdraw {version} ", self.succeeds("--version"))

    def test_every_command_has_help_with_examples(self):
        listing = self.succeeds("--help").split("\nExamples:")[0]
        commands = re.findall(r"^  (\w+) ", listing, re.M)
        self.assertLessEqual({"sample", "run", "params", "bench"}, set(commands))
        for command in commands:
            out = self.succeeds(command, "--help")
            self.assertRegex(out, rf"(?s)^Usage: tokdraw {command}.*Examples:.*tokdraw {command}")
            self.assertEqual(self.succeeds("help", command), out)
            self.assertTrue(command == "params" or out.count("\n") < 70)

    def test_the_help_examples_that_need_no_file_work(self):
        texts = "".join(self.succeeds(*w, "--help") for w in ([], ["sample"], ["run"], ["params"]))
        examples = re.findall(r"^  (echo .*|tokdraw (?:sample data/|params --).*)$", texts, re.M)
        self.assertGreater(len(examples), 3)
        env = {**os.environ, "PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"}
        for example in examples:
            self.assertTrue(subprocess.check_output(example, shell=True, cwd=ROOT, env=env))

    def test_the_manual_and_completion_have_every_flag(self):
        flags = set(re.findall(r"^  --([a-z-]+)", self.succeeds("params", "--help"), re.M))
        flags |= set(re.findall(r"^  --([a-z-]+)", self.succeeds("sample", "--help"), re.M))
        self.assertLessEqual({"row", "preset", "top-p", "dry-multiplier"}, flags)
        manual = self.succeeds("manual").replace("\\&", "").replace("\\-", "-")
        for text in (manual, *(self.succeeds("completion", s) for s in ("bash", "zsh", "fish"))):
            self.assertLessEqual(flags, set(re.findall(r"--([a-z-]+)", text)))

    def test_bash_completes(self):
        script = self.succeeds("completion", "bash")
        for line, wanted in {
            "tokdraw sam": "sample",
            "tokdraw sample --xtc-th": "--xtc-threshold",
            "tokdraw params --dialect vl": "vllm",
            "tokdraw sample fi": "",
        }.items():
            *_, previous, current = words = line.split()
            call = f"COMP_WORDS=({line}); COMP_CWORD={len(words) - 1}"
            call += f"; _tokdraw tokdraw {current} {previous}"
            out = subprocess.check_output(
                ["bash", "-c", f"{script}\n{call}; echo ${{COMPREPLY[@]}}"]
            )
            self.assertEqual(out.decode().strip(), wanted)

    def test_usage_errors(self):
        for words, cause in {
            ("smaple",): "not a command; did you mean sample?",
            ("sample", "--jsno"): "did you mean --json?",
            ("sample", "--row"): "needs a value",
            ("sample", "--top-k"): "needs a value",
            ("sample", "--json=1"): "takes no value",
            ("sample", "-top-k", 1): "two dashes",
            ("sample", "a", "b"): '"b"',
            ("manual", "--top-k", 1): "no option",
            ("completion",): "needs SHELL",
        }.items():
            self.fails(cause, *words, status=2)

    def test_two_dashes_end_the_options(self):
        self.file("--json", "0")
        self.assertIn("drew 0", self.succeeds("sample", "--", "--json", cwd=self.folder))

    def test_engine_commands_exist_or_say_how_to_get_them(self):
        self.assertIn("generate", tokdraw("genrate").err)
        for command in ("generate", "serve"):
            done = tokdraw(command, "--help")
            self.assertIn("make engine" if done.returncode else "Usage:", done.err + done.out)

    def check_lost_output(self, output, cause):
        requests = '{"logits": [0]}\n' * 3
        for words, stdin in {
            ("--version",): "",
            ("sample", "--help"): "",
            ("sample",): "0 1\n1 0\n",
            ("run",): requests,
            ("params", "--top-k", 1): "",
            ("bench", "--vocab-size", 10): "",
        }.items():
            done = self.fails(
                f"cannot write the output: {cause}", *words, stdin=stdin, stdout=output
            )
            self.assertEqual(done.err.count("\n"), 1)

    def test_a_full_disk_is_reported(self):
        with open("/dev/full", "wb") as full:
            self.check_lost_output(full, "No space left")

    def test_a_closed_pipe_is_reported(self):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe:
            self.check_lost_output(pipe, "Broken pipe")
