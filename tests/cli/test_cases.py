"""The conformance cases of tests/cases, on every instruction set that this CPU has."""

import json
import unittest

from support import ROOT, ask_all, tokdraw

CASE_FILES = sorted((ROOT / "tests" / "cases").glob("*.jsonl"))
INSTRUCTION_SETS = ("scalar", "avx2", "avx512", "neon")
PROB_TOLERANCE = 2e-5
LOGPROB_TOLERANCE = 1e-4


class Cases(unittest.TestCase):
    def replies(self, cases, isa):
        probe = tokdraw("run", env={"TOKDRAW_ISA": isa})
        if probe.returncode and isa != "scalar":
            self.assertIn(isa, probe.err)
            self.skipTest(f"no {isa} here")
        return ask_all([case["request"] for case in cases], env={"TOKDRAW_ISA": isa})

    def check_file(self, path, isa):
        cases = [json.loads(line) for line in path.read_bytes().splitlines()]
        self.assertTrue(cases)
        for case, reply in zip(cases, self.replies(cases, isa), strict=True):
            with self.subTest(case["name"]):
                self.check_reply(reply, case["expect"])

    def check_reply(self, reply, expect):
        self.assertEqual(reply.get("error", {}).get("code"), expect.get("error"), reply)
        for key, wanted in expect.items():
            if key == "names":
                self.assertIn(wanted, reply["error"]["message"])
            elif key == "warns":
                self.assertIn(wanted, "\n".join(reply["warnings"]))
            elif key == "deltas":
                self.assertEqual([step["delta"] for step in reply["steps"]], wanted)
            elif key == "probs":
                for index, probs in enumerate(wanted):
                    self.check_close(reply["steps"][index]["probs"], probs, PROB_TOLERANCE)
            elif key == "logprobs":
                for index, pairs in enumerate(wanted):
                    got = dict(reply["steps"][index]["top_logprobs"])
                    self.assertEqual(list(got), list(dict(pairs)))
                    self.check_close(got, dict(pairs), LOGPROB_TOLERANCE)
            elif key != "error":
                self.assertEqual(reply[key], wanted, key)

    def check_close(self, got, wanted, tolerance):
        self.assertEqual(got.keys(), wanted.keys())
        for token, value in wanted.items():
            self.assertAlmostEqual(got[token], value, delta=tolerance, msg=f"token {token}")

    def test_settings_that_an_earlier_release_wrote_give_its_tokens(self):
        """Both came from dialects that have changed since."""
        request = {"logits": [1, 0.9, 0.8, 0.5, 0.2, 0, -0.4, -1], "vocab": [*"abcdefg\n"]}
        request |= {"prompt": [0, 2, 0], "steps": 20}
        expected = {"ollama": [0, 0, 2, 1, 4, 0], "webui": [2, 6, 5, 0, 4, 3, 4, 2, 2]}
        for name, tokens in expected.items():
            path = ROOT / "tests" / "cases" / "written-by-0.1.0" / f"{name}.json"
            [reply] = ask_all([request | {"preset": str(path)}])
            self.assertEqual((reply["tokens"], reply["warnings"]), (tokens, []))

    def test_there_are_cases(self):
        self.assertTrue(CASE_FILES)


def add_test(isa):
    def test(self):
        for path in CASE_FILES:
            self.check_file(path, isa)

    setattr(Cases, f"test_{isa}", test)


for name in INSTRUCTION_SETS:
    add_test(name)
