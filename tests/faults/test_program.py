"""The program past its limits, under a cap on memory and time, and in a Turkish locale."""

import json
import os
import re
import resource
import struct
import subprocess

from support import ROOT, ProgramTest, json_lines, npy, tokdraw

MIB = 2**20
TURKISH = {"LC_ALL": "tr_TR.ISO-8859-9"}


def capped(mebibytes, seconds=10):
    """On data, not addresses, since the program may be linked with a large libllama."""

    def apply():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB, mebibytes * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    return {"preexec_fn": apply}


class Limits(ProgramTest):
    def sparse(self, name, start, size):
        path = self.file(name, start)
        os.truncate(path, size)
        return path

    def refuses(self, request, limit, mebibytes):
        """The request after it is still answered."""
        line = request if isinstance(request, str) else json.dumps(request)
        done = tokdraw("run", stdin=line + '\n{"logits": [0]}\n', **capped(mebibytes))
        refusal, answer = json_lines(done.out)
        self.assert_error(refusal, "limit", limit)
        self.assertEqual(answer["tokens"], [0])

    def test_a_large_file_is_refused_unread(self):
        huge = self.sparse("huge", b"", 2**36)
        self.fails("limit of 2048 MiB", "sample", huge, **capped(32))
        self.fails("limit of 2048 MiB", "explain", huge, **capped(32))
        self.fails("limit of 16 MiB", "params", huge, **capped(32))
        logits = self.file("rows.txt", "1 2 3")
        self.sparse("rows.json", b"{", 2**36)
        self.fails("limit of 256 MiB", "sample", logits, **capped(32))

    def test_a_file_may_reach_its_limit(self):
        preset = self.file("a.json", '{"top_k": 5}'.ljust(16 * MIB))
        self.assertIn("top_k", self.succeeds("params", preset, **capped(80)))
        self.succeeds("sample", self.file("a.npy", npy([1], (1,) * 8)))
        self.fails("limit of 8", "sample", self.file("a.npy", npy([1], (1,) * 9)))

    def test_an_endless_preset_is_refused(self):
        self.fails("limit of 16 MiB", "params", "/dev/zero", **capped(80))

    def test_a_header_cannot_claim_memory(self):
        claims = {
            "a.npy": npy([1], (2**20, 2**20)),
            "b.npy": npy([1], (2**62, 4)),
            "c.npy": b"\x93NUMPY\2\0\xff\xff\xff\xff{",
            "d.safetensors": struct.pack("<Q", 2**32 - 1) + b"{}",
        }
        for name, content in claims.items():
            with self.subTest(name):
                done = self.fails(name, "sample", self.file(name, content), **capped(32))
                self.assertNotIn("out of memory", done.err)
        endless = b"GGUF" + struct.pack("<IQQQ", 3, 0, 2**63, 2**63)
        self.fails("cut short", "params", self.file("a.gguf", endless), **capped(32))

    def test_yaml_cannot_expand_without_end(self):
        levels = "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(30))
        self.fails("limit", "params", self.file("a.yaml", "a0: &a0 x\n" + levels), **capped(100))
        self.fails("limit", "params", self.file("b.yaml", f"a: [{'1,' * MIB * 4}]"), **capped(200))

    def test_a_vocabulary_past_its_limit(self):
        size = 4 * MIB + 1
        path = self.file("wide.npy", npy([], (size,), "<f2") + bytes(2 * size))
        self.fails("4194304", "sample", path, **capped(80))
        self.refuses({"logits": {"file": str(path)}}, "4194304", 80)

    def test_requests_past_their_limits(self):
        self.refuses({"logits": [0], "steps": 16 * MIB + 1}, "16777216", 32)
        self.refuses({"logits": [0], "params": {"stop": "a" * 4 * MIB}}, "1 MiB", 48)
        self.refuses("[" * 4 * MIB, "limit of 64", 48)
        drafts = 2**16
        self.refuses({"logits": [[0]] * (drafts + 1), "drafts": [0] * drafts}, "65536", 64)

    def test_a_history_past_its_limit(self):
        self.refuses('{"logits": [0], "prompt": [' + "0," * 16 * MIB + "0]}", "16777216", 1000)

    def test_a_line_past_its_limit(self):
        self.refuses(" " * (256 * MIB + 1), "limit of 256 MiB", 600)

    def test_too_little_memory_is_an_error_reply(self):
        stdin = " " * 64 * MIB + '\n{"logits": [0]}\n'
        refusal, answer = json_lines(tokdraw("run", stdin=stdin, **capped(32)).out)
        self.assert_error(refusal, "no_memory", "out of memory")
        self.assertEqual(answer["tokens"], [0])


class Locale(ProgramTest):
    def test_the_locale_is_in_force(self):
        mark = subprocess.check_output(["locale", "decimal_point"], env={**os.environ, **TURKISH})
        self.assertEqual(mark, b",\n")

    def test_no_output_changes(self):
        numbers = self.file("ROWS.TXT", "1.5 2.25 -INF 0.75\n")
        preset = self.file("PRESET.YAML", "top_p: 0.95\nmin_p: 1.5e-2\nseed: 1\n")
        request = '{"logits": [1.5, 2.25], "params": {"temperature": 0.7}, "probs": true}\n'
        commands = [
            ["sample", numbers, "--temperature", "0.7", "--seed", "1", "--top-logprobs", "2"],
            ["explain", ROOT / "data" / "gpt2.safetensors", "--row", "3", "--preset", preset],
            ["params", preset, "--json"],
            ["run", "--preset", preset],
        ]
        for words in commands:
            with self.subTest(words[0]):
                plain, turkish = (
                    re.sub(
                        r"[\d.]+ microseconds", "", self.succeeds(*words, stdin=request, env=env)
                    )
                    for env in ({"LC_ALL": "C"}, TURKISH)
                )
                self.assertRegex(plain, r"\d\.\d")
                self.assertEqual(turkish, plain)
