"""Builds the library by hand, and holds a build to the golden vectors and to CMake's bits."""

import functools
import os
import re
import shutil
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / os.environ.get("TOKDRAW_BUILD", "build-portability")
INCLUDES = [f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}"]
SOURCES = sorted(path for path in (ROOT / "src").rglob("*.c") if path.parent.name != "cuda")
AMALGAMATION = BUILD / "amalgamation/tokdraw.c"
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SUPPORT = [ROOT / f"tests/support/{name}.c" for name in ("golden", "random", "rows", "sampling")]
PROGRAMS = {
    "digest": HERE / "digest.c",
    "timing": HERE / "timing.c",
    "test_golden": ROOT / "tests/unit/test_golden.c",
    "test_kernels": ROOT / "tests/unit/test_kernels.c",
}


def attempt(*command, stdin="", **options):
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=600, **options
    )


def run(*command, **options):
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{' '.join(map(str, command))}:\n{done.stdout}{done.stderr}"
    return done.stdout


def fresh_folder(name):
    shutil.rmtree(BUILD / name, ignore_errors=True)
    (BUILD / name).mkdir(parents=True)
    return BUILD / name


def compile_each(compiler, sources, folder):
    def compile_one(source):
        made = folder / f"{source.parent.name}_{source.stem}.o"
        run(*compiler, "-c", source, "-o", made)
        return made

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, sources))


def compile_amalgamation(folder, *compiler):
    run(*compiler, *WARNINGS, "-c", AMALGAMATION, "-o", folder / "tokdraw.o")
    return folder / "tokdraw.o"


def public_functions(*headers):
    headers = headers or (ROOT / "include/tokdraw.h", ROOT / "include/tokdraw_head.h")
    text = "".join(header.read_text() for header in headers)
    return set(re.findall(r"^TOKDRAW_API[^(]*?(tokdraw_\w+)\(", text, re.M))


@functools.cache
def test_objects(*compiler):
    """The objects of each test program. They take none of the flags under test."""
    folder = fresh_folder("tests-" + "".join(filter(str.isalnum, "".join(compiler))))
    flags = ["-O1", *INCLUDES, f"-I{HERE}", f"-I{ROOT / 'tests'}", '-DTOKDRAW_SOURCE_DIR="."']
    made = compile_each([*compiler, *flags], [*PROGRAMS.values(), *SUPPORT], folder)
    return {
        name: [main, *made[len(PROGRAMS) :]] for name, main in zip(PROGRAMS, made, strict=False)
    }


def link(name, library, folder, compiler=("cc",)):
    """Links a test program with `library`, which is the linker's last arguments."""
    run(*compiler, *test_objects(*compiler)[name], *library, "-o", folder / f"{name}.exe")
    return folder / f"{name}.exe"


def run_program(name, library, folder, *arguments, compiler=("cc",), runner=()):
    program = link(name, library, folder, compiler)
    settings = (ROOT / "tests/golden/generations.txt").read_text()
    return run(*runner, program, *arguments, stdin=settings, cwd=ROOT)


def digests(library, folder, threads=2, **system):
    by_tier = {}
    for line in run_program("digest", library, folder, str(threads), **system).splitlines():
        tier, digest = line.split(" ", 1)
        by_tier.setdefault(tier, []).append(digest)
    return by_tier


@functools.cache
def cmake_digests():
    return digests([BUILD / "libtokdraw.a", "-lm", "-pthread"], fresh_folder("by-cmake"))


class BuildTest(unittest.TestCase):
    def assert_exact(self, library, folder, tiers=None, threads=2, **system):
        """The build has these tiers, or else those of CMake's, and each is right to the bit."""
        run_program("test_golden", library, folder, **system)
        found, wanted = digests(library, folder, threads, **system), cmake_digests()
        self.assertEqual(list(found), tiers or list(wanted))
        self.assertGreater(len(wanted["scalar"]), 50)
        for tier, lines in found.items():
            self.assertEqual(lines, wanted["scalar"], tier)
