"""The public interface is the one that was promised. `make abi` accepts a deliberate change."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parent.parent / "include"
DUMP = Path(os.environ.get("TOKDRAW_ABI_DUMP", "build-abi"))
BASELINE = HERE / "libtokdraw.abi"

WARNINGS = "-Werror -Wall -Wextra -pedantic-errors -Wshadow -Wconversion -Wundef -Wcast-qual"
LANGUAGES = [
    "gcc -xc -std=c99 -Wstrict-prototypes",
    "clang -xc -std=c99 -Wstrict-prototypes",
    "g++ -xc++ -std=c++11 -Wold-style-cast",
    "g++ -xc++ -std=c++20 -Wold-style-cast",
    "clang++ -xc++ -std=c++11 -Wold-style-cast",
]

# No build without the CUDA toolkit has these in a shared library.
CUDA_CALLS = ("admit", "collect", "enqueue", "free", "new", "ready", "reserve", "step")
CUDA_SYMBOLS = [f"tokdraw_cuda_{name}" for name in CUDA_CALLS]
CPU_HEADERS = ("tokdraw.h", "tokdraw_head.h")


def declared(*headers):
    text = "".join((INCLUDE / header).read_text() for header in headers)
    return sorted(re.findall(r"^TOKDRAW_API [^(]*?(\w+)\(", text, re.M))


def run(*command, stdin=None):
    return subprocess.run(
        command, input=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def abidiff(baseline):
    return run("abidiff", "--harmless", baseline, DUMP / "libtokdraw.abi")


class Headers(unittest.TestCase):
    def test_each_compiles_alone_and_twice_with_its_initialisers(self):
        macros = re.findall(r"#define (TOKDRAW_\w+)_INIT", (INCLUDE / "tokdraw.h").read_text())
        self.assertIn("TOKDRAW_BATCH", macros)
        uses = "".join(f"{name.lower()} a_{name} = {name}_INIT;\n" for name in macros)
        for header in sorted(INCLUDE.glob("*.h")):
            source = f"#include <{header.name}>\n" * 2 + uses
            if header.name == "tokdraw_head.h":
                source += "tokdraw_head_spec a_head = TOKDRAW_HEAD_SPEC_INIT;\n"
            for language in LANGUAGES:
                with self.subTest(f"{header.name}, {language}"):
                    flags = f"{language} {WARNINGS} -fsyntax-only".split()
                    done = run(*flags, "-I", INCLUDE, "-", stdin=source)
                    self.assertEqual(done.returncode, 0, done.stdout)

    def test_cpp_sees_the_c_names(self):
        names = declared(*CPU_HEADERS, "tokdraw_cuda.h")
        uses = "".join(f"auto use_{name} = {name};\n" for name in names)
        source = "#include <tokdraw_cuda.h>\n#include <tokdraw_head.h>\n" + uses
        assembly = run("g++", "-xc++", "-S", "-o-", "-I", INCLUDE, "-", stdin=source).stdout
        self.assertEqual(set(re.findall(r"\btokdraw_\w+", assembly)), set(names))


class Symbols(unittest.TestCase):
    def test_the_library_exports_the_list_and_nothing_else(self):
        self.assertEqual((DUMP / "symbols.txt").read_text(), (HERE / "symbols.txt").read_text())

    def test_the_headers_declare_the_list(self):
        self.assertEqual(declared(*CPU_HEADERS), (HERE / "symbols.txt").read_text().split())
        self.assertEqual(declared("tokdraw_cuda.h"), CUDA_SYMBOLS)


class Abi(unittest.TestCase):
    def test_it_is_the_baseline(self):
        done = abidiff(BASELINE)
        self.assertEqual(done.returncode, 0, done.stdout)

    def test_a_change_deep_in_a_struct_or_an_enum_would_show(self):
        changes = {
            "mass_kept": (r"(-in-bits=')\d+('>\s*<var-decl name='mass_kept')", r"\g<1>8\2"),
            "TOKDRAW_LIMIT": (r"(name='TOKDRAW_LIMIT' value=')", r"\g<1>9"),
        }
        for name, change in changes.items():
            with self.subTest(name), tempfile.NamedTemporaryFile("w") as older:
                older.write(re.sub(*change, BASELINE.read_text()))
                older.flush()
                done = abidiff(older.name)
                self.assertNotEqual(done.returncode, 0)
                self.assertIn(name, done.stdout)

    def test_the_baseline_has_no_machine_path_and_no_private_field(self):
        text = BASELINE.read_text()
        self.assertNotRegex(text, r"='(/|\.\./)")
        self.assertNotIn("tkd_", text)
