"""Includes point one way. Anyone may include the public headers, and those include only each
other."""

import os
import re
import subprocess
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Each part, and the others that it may include.
BELOW_BACK_ENDS = ["src/base", "src/rules", "src/text", "src/params", "src/sequence", "src/batch"]
MAY_INCLUDE = {
    "include": [],
    "src/base": [],
    "src/rules": [],
    "src/text": ["src/base"],
    "src/params": BELOW_BACK_ENDS[:3],
    "src/sequence": BELOW_BACK_ENDS[:4],
    "src/batch": BELOW_BACK_ENDS[:5],
    "src/cpu": BELOW_BACK_ENDS,
    "src/head": [*BELOW_BACK_ENDS, "src/cpu"],
    "src/cuda": BELOW_BACK_ENDS,
    "programs/formats": [],
    "programs/cli": ["programs/formats"],
    "programs/engine": ["programs/formats", "programs/cli"],
    "programs/explain": ["programs/formats", "programs/cli", "programs/engine"],
    "programs/detect": ["programs/formats", "programs/cli", "programs/engine"],
    "programs/server": ["programs/formats", "programs/cli", "programs/engine"],
    "adapters/llama.cpp/preload": ["adapters", "programs/formats", "src/text"],
    "adapters": [],
    "bindings": [],
    "examples": [],
    "python": [],
    "bench": ["tests"],  # for the random numbers
}
# Only a test build, with TOKDRAW_EMULATE_AVX512, follows this one.
EXCEPTIONS = {("src/cpu/kernels/avx512.c", "tests")}
EXCEPTIONS |= {("src/rules/portable.h", "src/base")}  # for the compiler settings alone
# The server's replies name the setting at fault, which the public calls say only in prose.
EXCEPTIONS |= {("programs/engine/job.c", "src/params"), ("programs/server/fields.c", "src/params")}
SEARCH_PATH = ["include", "src", "programs", "tests"]
# The programs share one private part with the library, so that a file means the same in both.
for part, others in MAY_INCLUDE.items():
    others += ["src/text"] * part.startswith("programs/")


def part_of(path):
    parts = [part for part in [*MAY_INCLUDE, "tests"] if path.startswith(part + "/")]
    return parts[0] if parts else None


def included(path, text):
    """The project's files that a source includes, whichever way it spells them."""
    for name in re.findall(r'^\s*#\s*include\s*["<]([^">]+)', text, re.M):
        places = [os.path.dirname(path), *SEARCH_PATH]
        found = [place for place in places if (ROOT / place / name).is_file()]
        if found:
            yield os.path.normpath(f"{found[0]}/{name}")


def wrong_includes(path, text):
    part = part_of(path)
    if part is None:
        return [f"{path} is in no part that MAY_INCLUDE lists"]
    allowed = [part, "include", *MAY_INCLUDE[part]]
    return [
        f"{path} includes {other}"
        for other in included(path, text)
        if part_of(other) not in allowed and (path, part_of(other)) not in EXCEPTIONS
    ]


class Includes(unittest.TestCase):
    def test_they_point_one_way(self):
        command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", ":!tests"]
        listed = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
        sources = [path for path in listed if re.search(r"\.(c|h|cc|cpp|cu|cuh|inc)$", path)]
        self.assertGreater(len(sources), 100)
        wrong = [w for path in sources for w in wrong_includes(path, (ROOT / path).read_text())]
        self.assertEqual(wrong, [])

    def test_a_wrong_one_would_show(self):
        for path, line in [
            ("src/rules/a.h", '#include "base/error.h"'),
            ("src/params/a.c", '#include "../sequence/step.h"'),
            ("src/cuda/a.cu", '#  include "cpu/row.h"'),
            ("src/sequence/a.c", '#include "batch/batch.h"'),
            ("programs/cli/a.c", "#include <params/settings.h>"),
            ("programs/cli/a.c", '#include "base/limits.h"'),
            ("adapters/a.c", '#include "text/span.h"'),
            ("python/ext/a.c", '#include "../../src/rules/plan.h"'),
            ("src/new/a.c", ""),
        ]:
            with self.subTest(path):
                self.assertEqual(len(wrong_includes(path, line)), 1)
