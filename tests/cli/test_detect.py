"""`tokdraw detect`, and what the other commands show of a watermark."""

import json
import tempfile
from pathlib import Path

from support import ROOT, ProgramTest, tokdraw

SECRET = "987654321"
GPT2 = ROOT / "data" / "gpt2.safetensors"


class Detect(ProgramTest):
    def test_ids_read_alike_however_they_are_saved(self):
        flags = ["--vocab-size", 100, "--watermark-key", 42, "--json"]
        forms = ["1 2 3 4 5", "[1, 2, 3, 4, 5]\n", "\ufeff1\r\n2\r\n3\r\n4\r\n5\r\n"]
        forms += ["1,2,3,4,5".encode("utf-16")]
        found = [json.loads(tokdraw("detect", *flags, stdin=form).out) for form in forms]
        self.assertEqual(found, [found[0]] * len(forms))
        self.assertEqual(found[0]["scored_count"], 5)
        # The fifth token's number is vLLM's 0.18239342, and it scores -log(1 - u).
        four = json.loads(tokdraw("detect", *flags, stdin="1 2 3 4").out)
        self.assertAlmostEqual(found[0]["score"] - four["score"], 0.201374, places=5)

    def test_a_golden_generation_is_found_only_with_its_key(self):
        line = (ROOT / "tests/golden/watermarks.txt").read_text().splitlines()[7]
        size, settings, tokens = line.split("\t")
        p_values = []
        for keys in [], ["--watermark-keys", "1,2,3,4,5,6,7,8"]:
            words = "--vocab-size", size, "--params", settings, *keys
            p_values += [
                json.loads(tokdraw("detect", *words, "--json", stdin=tokens).out)["p_value"]
            ]
        self.assertLess(p_values[0], 0.01)
        self.assertGreater(p_values[1], 0.01)
        self.assertIn("8 of 12 tokens scored", tokdraw("detect", *words, stdin=tokens).out)

    def test_refusals_name_their_cause(self):
        for flags, text, cause in [
            ("--watermark-key 1", "1 2", "--vocab-size"),
            ("--vocab-size 9", "1 2", "no watermark"),
            ("--vocab-size 9 --watermark-key 1", "1 9", "token 1 is 9"),
            ("--vocab-size 9 --watermark-key 1", "Once upon", "--model"),
        ]:
            done = tokdraw("detect", *flags.split(), stdin=text)
            self.assertEqual((done.returncode, done.out), (1, ""))
            self.assertIn(cause, done.err)

    def test_no_command_shows_a_key(self):
        for flag in "--watermark-key", "--watermark-keys", "--watermark-hashing-key":
            for words in ["params"], ["params", "--json"], ["params", "--write", "-"]:
                done = tokdraw(*words, flag, SECRET)
                self.assertIn("(hidden)", done.out)
                self.assertNotIn(SECRET, done.out + done.err)

    def test_a_written_file_needs_its_key_again(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "clean.json")
            tokdraw("params", "--watermark-hashing-key", SECRET, "--write", path)
            self.assertIn("give the key again", tokdraw("sample", GPT2, "--preset", path).err)
            done = tokdraw("sample", GPT2, "--preset", path, "--watermark-hashing-key", SECRET)
            self.assertEqual((done.returncode, done.err), (0, ""))

    def test_explain_shows_each_mark(self):
        for flags, line in [
            ("--watermark-hashing-key 1", r"\nwatermark +reweighted"),
            ("--watermark-keys 1,2 --top-k 9", r"\ntop_k [^$]*\nwatermark +reweighted"),
            ("--watermark-key 1", r"\nunmarked +did nothing\n +its context"),
        ]:
            self.assertRegex(tokdraw("explain", GPT2, "--row", 0, *flags.split()).out, line)
