"""Windows under Wine and WebAssembly under node give the same bits, and macOS links."""

import platform
import re
import unittest

from builds import (
    AMALGAMATION,
    BUILD,
    HERE,
    INCLUDES,
    ROOT,
    SOURCES,
    WARNINGS,
    BuildTest,
    compile_amalgamation,
    compile_each,
    fresh_folder,
    public_functions,
    run,
    run_program,
)
from systems import MINGW, NODE, WASM, wine


@unittest.skipUnless(platform.machine() == "x86_64", "Wine needs an x86-64 machine")
class Windows(BuildTest):
    @classmethod
    def setUpClass(cls):
        cls.system = {"compiler": (MINGW,), "runner": cls.enterClassContext(wine())}
        cls.folder = fresh_folder("windows")
        options = ["SYSTEM_NAME=Windows", f"C_COMPILER={MINGW}", "C_FLAGS_RELEASE=-O1"]
        flags = ["-DTOKDRAW_PROGRAMS=OFF", *(f"-DCMAKE_{option}" for option in options)]
        run("cmake", "-S", ROOT, "-B", cls.folder, "-G", "Ninja", *flags)
        run("cmake", "--build", cls.folder)

    def headers(self, name):
        return run("x86_64-w64-mingw32-objdump", "-p", self.folder / name)

    def test_the_static_library(self):
        library = [self.folder / "libtokdraw.a", "-static", "-pthread"]
        self.assert_exact(library, self.folder, **self.system)
        self.assertNotIn("tokdraw_sample", self.headers("digest.exe"))

    def test_the_dll(self):
        self.assert_exact([self.folder / "libtokdraw.dll.a"], self.folder, **self.system)
        self.assertIn("DLL Name: libtokdraw.dll", self.headers("digest.exe"))
        headers = self.headers("libtokdraw.dll")
        self.assertEqual(set(re.findall(r"^\t\[ *\d+\] (\w+)$", headers, re.M)), public_functions())
        self.assertEqual(set(re.findall(r"DLL Name: (\w+)", headers)), {"KERNEL32", "msvcrt"})

    def test_the_amalgamation(self):
        folder = fresh_folder("windows-amalgamation")
        library = [compile_amalgamation(folder, MINGW, "-O2"), "-static", "-pthread"]
        self.assert_exact(library, folder, **self.system)


ON_NODE = {"compiler": WASM, "runner": NODE}


class WebAssembly(BuildTest):
    # With the default 64 KiB of stack placed first, an overflow traps.
    stack = "-Wl,--stack-first"

    def test_the_amalgamation_without_simd(self):
        folder = fresh_folder("wasm")
        library = [compile_amalgamation(folder, *WASM, "-O1"), self.stack]
        self.assert_exact(library, folder, ["scalar"], threads=1, **ON_NODE)

    def test_simd128(self):
        folder = fresh_folder("wasm-simd128")
        compiler = [*WASM, "-O2", "-msimd128", *WARNINGS, *INCLUDES]
        library = [*compile_each(compiler, SOURCES, folder), self.stack]
        self.assert_exact(library, folder, ["scalar", "simd128"], threads=1, **ON_NODE)
        self.assertIn("tier: simd128", run_program("test_kernels", library, folder, **ON_NODE))

    def test_the_software_multiply_adds_round_once(self):
        program = fresh_folder("wasm-fused") / "fused.wasm"
        sources = [
            HERE / "fused.c",
            ROOT / "tests/support/random.c",
            f"-I{HERE}",
            f"-I{ROOT}/tests",
        ]
        run(*WASM, "-O2", "-msimd128", *INCLUDES, *sources, "-o", program)
        run("cc", "-O2", *INCLUDES, *sources, "-lm", "-o", program.with_suffix(""))
        self.assertEqual(run(*NODE, program), run(program.with_suffix("")))


class MacOS(unittest.TestCase):
    def test_the_amalgamation_links_for_arm64(self):
        program = fresh_folder("macos") / "minimal"
        zig = [BUILD / "zig/bin/python", "-m", "ziglang", "cc", "-target", "aarch64-macos"]
        sources = [ROOT / "examples/minimal.c", AMALGAMATION, f"-I{AMALGAMATION.parent}"]
        run(*zig, "-O1", "-g0", *WARNINGS, *sources, "-lm", "-pthread", "-o", program)
        self.assertEqual(program.read_bytes()[:8].hex(), "cffaedfe0c000001")  # Mach-O, arm64
