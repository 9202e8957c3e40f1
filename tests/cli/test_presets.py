"""`tokdraw params`, and the preset formats that the program converts: YAML and GGUF."""

import json
import resource
import struct

from support import ROOT, ProgramTest, ask, json_lines

GGUF_CODES = {"B": 0, "h": 3, "I": 4, "i": 5, "f": 6, "Q": 10, "d": 12}


def gguf(keys, order="<"):
    """A value is a string, a list of strings, or (struct code, number)."""

    def string(text):
        return struct.pack(order + "Q", len(text.encode())) + text.encode()

    def typed(value):
        if isinstance(value, str):
            return struct.pack(order + "I", 8) + string(value)
        if isinstance(value, list):
            return struct.pack(order + "IIQ", 9, 8, len(value)) + b"".join(map(string, value))
        return struct.pack(order + "I" + value[0], GGUF_CODES[value[0]], value[1])

    members = b"".join(string(key) + typed(value) for key, value in keys.items())
    return b"GGUF" + struct.pack(order + "IQQ", 3, 0, len(keys)) + members


class PresetTest(ProgramTest):
    def report(self, *words, **options):
        return json_lines(self.succeeds("params", "--json", *words, **options))[0]

    def settings(self, *words, **options):
        return {s["name"]: s["value"] for s in self.report(*words, **options)["settings"]}


class Yaml(PresetTest):
    def assert_means(self, yaml, meaning, name="preset.yaml"):
        wanted = self.report(self.file("preset.json", json.dumps(meaning)))
        self.assertEqual(self.report(self.file(name, yaml))["params"], wanted["params"])
        self.assertTrue(wanted["settings"])

    def test_scalars(self):
        self.assert_means(
            "temperature: .5\ntop_k: +40\nmin_p: 5e-2\np_less: Yes\ntop_p: ~\ntop_h:\n"
            "seed: 18446744073709551614\nlogit_bias: {3: -.inf, 4: -Infinity}\n"
            "stop: ['1', \"a\\0\\n\", !!str true, é]\n",
            {
                "temperature": 0.5,
                "top_k": 40,
                "min_p": 0.05,
                "p_less": True,
                "seed": 2**64 - 2,
                "logit_bias": {"3": float("-inf"), "4": float("-inf")},
                "stop": ["1", "a\0\n", "true", "é"],
            },
        )

    def test_the_cases_that_python_reads_too(self):
        for case in json.loads((ROOT / "tests/cli/yaml_cases.json").read_bytes()):
            with self.subTest(case["yaml"]):
                path = self.file("case.yaml", case["yaml"])
                if "refused" in case:
                    self.fails(case["refused"], "params", path)
                    continue
                report = self.report(path)
                given = [s for s in report["settings"] if s["source"] == str(path)]
                self.assertEqual({s["name"]: s["value"] for s in given}, case["means"])
                self.assertEqual("twice" in str(report["warnings"]), case.get("twice", False))

    def test_anchors_and_merges(self):
        self.assert_means(
            "top_k: &base {override: 3, force: false}\n"
            "min_keep: *base\n"
            "top_p: {override: 0.5, <<: *base}\n",
            {
                "top_k": {"override": 3, "force": False},
                "min_keep": {"override": 3, "force": False},
                "top_p": {"override": 0.5, "force": False},
            },
        )

    def test_yaml_as_people_save_it(self):
        text = "# mine\ntop_k: 3\nmin_p: '0.1'\n"
        meaning = {"top_k": 3, "min_p": 0.1}
        for spelling in (
            text.replace("\n", "\r\n"),
            text.encode("utf-8-sig"),
            text.encode("utf-16"),
            f"---\n{text}---\n",
            json.dumps(meaning, indent="\t"),
        ):
            for name in ("PRESET.YML", "preset.txt"):
                with self.subTest(spelling=spelling, name=name):
                    self.assert_means(spelling, meaning, name)

    def test_a_modelfile_is_not_taken_for_yaml(self):
        text = "# note: mine\nFROM model:8b\nPARAMETER top_k 3\n"
        self.assertEqual(self.settings("-", stdin=text)["top_k"], 3)

    def test_faults_are_named(self):
        laughs = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(30))
        chain = "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(100))
        for text, cause in {
            "top_k: 1\n  top_p: 1\n": "line 2",
            "top_k:\n\toverride: 1\n": "tabs",
            "top_k:\u00a01\ntop_p: 1\n": "no-break",
            "top_k: *none\n": "*none",
            "stop: &loop [*loop]\n": "*loop",
            "? [a]\n: 1\n": "key",
            "<<: 3\n": "mappings",
            "top_k: 1\n---\ntop_k: 2\n": "several",
            "# only a comment\n": "no settings",
            b"a: 1\r\nstop: \xff\n": "line 2 is not UTF-8",
            "stop: " + "[" * 100_000: "limit of 64",
            "a0: &a0 x\n" + chain: "limit of 64",
            f"a0: &a0 {'x' * 1000}\n" + laughs: "limit of 16 MiB",
            "#" * (16 * 2**20 + 1): "limit of 16 MiB",
        }.items():
            with self.subTest(text[:40]):
                done = self.fails(cause, "params", self.file("bad.yaml", text))
                self.assertIn("bad.yaml", done.err)


class Gguf(PresetTest):
    def test_sampling_keys_are_read_in_either_byte_order(self):
        keys = {
            "general.name": "x" * 5000,
            "general.sampling.temp": ("f", 0.7),
            "tokenizer.ggml.tokens": ["a", "", "b" * 2000],
            "general.sampling.top_k": ("I", 20),
            "general.sampling.top_p": ("d", 0.95),
            "general.sampling.penalty_last_n": ("i", -1),
            "general.sampling.sequence": "top_p;top_k;temperature",
        }
        for order in "<>":
            path = self.file("model.gguf", gguf(keys, order) + bytes(100))
            report, settings = self.report(path), self.settings(path)
            self.assertEqual(report["dialect"], "llama.cpp")
            self.assertEqual(report["order"], ["top_p", "top_k", "temperature"])
            names = ("temperature", "top_k", "top_p", "penalty_last_n")
            self.assertEqual([settings[name] for name in names], [0.7, 20, 0.95, -1])

    def test_faults_are_named(self):
        whole = gguf({"a": ["b"], "general.sampling.temp": ("f", 1)})
        for content, cause in {
            gguf({"general.name": "x"}): "no general.sampling",
            gguf({"general.sampling.temp": ["x"]}): "general.sampling.temp",
            whole.replace(b"GGUF\3", b"GGUF\1"): "version 1",
            whole.replace(b"a\x09", b"a\x63"): "type 99",
            **{whole[:length]: "cut short" for length in range(4, len(whole), 9)},
        }.items():
            self.fails(cause, "params", self.file("bad.gguf", content))


class Report(PresetTest):
    def test_each_setting_names_its_source(self):
        path = self.file(
            "Modelfile",
            "FROM x\nPARAMETER repeat_penalty 1.1\nPARAMETER top_k 9\nPARAMETER odd 1\n",
        )
        out = self.succeeds("params", path, "--top-k", 5, "--temp", 0.5)
        self.assertIn("Dialect: ollama\n", out)
        self.assertRegex(out, r"repetition_penalty +1.1 +from .*Modelfile, as repeat_penalty\n")
        self.assertRegex(out, r"top_k +5 +from command line\n")
        self.assertIn("Stages: top_k, then temperature\n", out)
        self.assertRegex(out, r"Warnings:\n.*odd")

    def test_json_means_the_same_at_every_door(self):
        text = '{"top_k": 1, /* mine */ "top_k": 2, "top_p": .5, "p_less": True,}'
        wanted = {"top_k": 2, "top_p": 0.5, "p_less": True}
        for words in (["--params", text], [self.file("a.json", text)]):
            self.assertEqual(self.settings(*words), wanted)
            self.assertIn("top_k is given twice", str(self.report(*words)["warnings"]))
        line = f'{{"logits": [0, 0, -1,], "probs": True, "params": {text},}}'
        (reply,) = json_lines(self.succeeds("run", "--seed", 1, stdin=line))
        self.assertIn("top_k is given twice", str(reply["warnings"]))
        plain = ask(logits=[0, 0, -1], probs=True, params={**wanted, "seed": 1})
        self.assertEqual(reply["steps"], plain["steps"])

    def test_later_sources_win(self):
        first = self.file("a.json", '{"top_k": 1, "min_keep": 1, "max_tokens": 1, "seed": 1}')
        second = self.file("b.yaml", "min_keep: 2\nmax_tokens: 2\nseed: 2\n")
        words = ("--seed", 4, "--params", '{"max_tokens": 3, "seed": 3}', "--preset", second, first)
        got = self.settings(*words)
        self.assertEqual(
            [got[n] for n in ("top_k", "min_keep", "max_tokens", "seed")], [1, 2, 3, 4]
        )

    def test_clean_json_samples_alike(self):
        messy = {"temp": "1.5", "top_k": 4, "rep_pen": 1.2, "temperature_last": True, "top_p": 0.8}
        messy |= {"seed": 2**64 - 2, "logit_bias": {"0": float("-inf")}}
        source, clean = self.file("messy.json", json.dumps(messy)), self.folder / "clean.json"
        self.succeeds("params", source, "--write", clean)
        self.assertEqual(self.succeeds("params", source, "--write", "-"), clean.read_text())
        request = {"logits": [3, 2, 2, 1, 0.5, 0], "steps": 6, "probs": True}
        wanted = ask(**request, preset=str(source))["steps"]
        self.assertEqual(ask(**request, preset=str(clean))["steps"], wanted)
        self.assertEqual(ask(**request, params=json.loads(clean.read_text()))["steps"], wanted)

    def test_a_failed_write_keeps_the_old_file(self):
        def no_room():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4, 4))

        path = self.file("mine.json", '{"top_k": 3}')
        self.fails("cannot write", "params", path, "--write", path, preexec_fn=no_room)
        self.fails("top_p", "params", path, "--write", path, "--top-p", 2)
        self.assertEqual(path.read_text(), '{"top_k": 3}')
        self.assertEqual(list(self.folder.iterdir()), [path])

    def test_a_write_goes_through_a_link_and_keeps_the_mode(self):
        path, link = self.file("mine.json", '{"temp": 3}'), self.folder / "link.json"
        path.chmod(0o640)
        link.symlink_to(path)
        self.succeeds("params", link, "--write", link)
        self.assertEqual(json.loads(path.read_text())["temperature"], 3)
        self.assertEqual((link.is_symlink(), path.stat().st_mode & 0o777), (True, 0o640))

    def test_a_key_cannot_steer_the_terminal(self):
        path = self.file(
            "\x1b[1m.json", json.dumps({"top_k": 1, "\x1b[2J\x9b": 1, "stop": "\u202e"})
        )
        self.assertNotRegex(self.succeeds("params", path), "[\x1b\x9b\u202e]")


class Flags(PresetTest):
    def test_spellings(self):
        for words in (["--top-k", 3], ["--top_k=3"], ["--top-k", 9, "--top-k", 3]):
            self.assertEqual(self.settings(*words), {"top_k": 3})
        self.assertEqual(self.settings("--presence-penalty", "-0.5"), {"presence_penalty": -0.5})

    def test_switches(self):
        for words in (["--p-less"], ["--p-less", "true"], ["--no-p-less", "--p-less=true"]):
            self.assertEqual(self.report(*words)["order"], ["p_less"])
        for words in (["--no-p-less"], ["--p-less", "false"], ["--p-less", "--p-less=false"]):
            self.assertEqual(self.report(*words)["order"], [])
        self.assertEqual(self.settings("--no-repeat-ngram-size", 2), {"no_repeat_ngram_size": 2})

    def test_a_repeated_list_flag_adds(self):
        words = [
            "--stop",
            "a,b",
            "--suppress-tokens",
            "1,2",
            "--stop",
            "--c",
            "--suppress-tokens",
            3,
        ]
        self.assertEqual(
            self.settings(*words), {"stop": ["a,b", "--c"], "suppress_tokens": [1, 2, 3]}
        )
        self.assertEqual(
            len(self.settings("--logit-bias", "1=2", "--logit-bias", "3=4")["logit_bias"]), 2
        )
        self.fails("twice", "params", "--bad-words-ids", "[[1]]", "--bad-words-ids", "[[2]]")
