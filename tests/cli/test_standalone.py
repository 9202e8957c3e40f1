"""docs/arithmetic.md is enough for a port: tests/golden/standalone.py gives the golden values."""

import json
import os
import runpy
import unittest
from pathlib import Path

GOLDEN = Path(__file__).resolve().parent.parent / "golden"
port = runpy.run_path(GOLDEN / "standalone.py")
# Every token costs some 50 microseconds a step. TOKDRAW_TRIALS=30000 takes in the longest row.
LONGEST_ROW = 5.2 * max(100, int(os.environ.get("TOKDRAW_TRIALS", "100")))


def golden_row(size):
    uniform = ((((i + 1) * 2654435761 % 2**32 >> 16) + 0.5) / 65536 for i in range(size))
    return [port["f32"](-1.25 * port["log"](u) - 2) for u in uniform]


class Standalone(unittest.TestCase):
    def test_functions(self):
        functions = {
            "exp": port["exp"],
            "log": port["log"],
            "weight": port["weight"],
            "arrival": lambda token: port["arrival"](int(token), 0x0123456789ABCDEF, 5, 2),
        }
        tried = set()
        for line in (GOLDEN / "functions.txt").read_text().splitlines():
            name, argument, result = line.split()
            if name in functions:
                wanted = float.fromhex(result) if "x" in result else int(result)
                self.assertEqual(functions[name](float(argument)), wanted, line)
                tried.add(name)
        self.assertEqual(tried, set(functions))

    def test_generations(self):
        tried = set()
        for line in (GOLDEN / "generations.txt").read_text().splitlines():
            size, settings, wanted = line.split("\t")
            settings = json.loads(settings)
            if int(size) <= LONGEST_ROW and set(settings) <= port["SETTINGS"]:
                logits, tokens = golden_row(int(size)), []
                for _ in wanted.split():
                    tokens.append(port["sample"](logits, tokens, settings))
                self.assertEqual(tokens, list(map(int, wanted.split())), line)
                tried |= set(settings)
        self.assertEqual(tried, port["SETTINGS"])
