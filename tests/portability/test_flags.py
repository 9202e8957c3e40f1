"""No compiler flag gives a wrong token, and only a test build has assertions."""

import platform

from builds import (
    BUILD,
    INCLUDES,
    ROOT,
    SOURCES,
    BuildTest,
    attempt,
    compile_each,
    fresh_folder,
    run,
)

# Lets the compiler fuse anywhere, if this CPU can run the result.
NATIVE = ["-march=native"] if platform.machine() == "x86_64" else []
HARMLESS = ["-fno-math-errno", "-fno-trapping-math", "-ffp-contract=on"]
UNSAFE = [
    "-Ofast",
    "-ffast-math",
    "-ffinite-math-only",
    "-funsafe-math-optimizations",
    "-fassociative-math -fno-signed-zeros -fno-trapping-math",
    "-freciprocal-math",
    "-fno-signed-zeros",
]
UNSAFE_IN_CLANG = ["-ffp-contract=fast", "-fno-honor-nans", "-fno-honor-infinities"]


def has_assertions(*files):
    return "__assert" in run("nm", "--undefined-only", *files)


class Flags(BuildTest):
    def test_fast_math_and_its_parts_stop_the_build(self):
        probe = ["-c", ROOT / "src/base/float_mode.c", "-o", fresh_folder("refused") / "probe.o"]
        for compiler, flags in (("gcc", UNSAFE), ("clang", UNSAFE + UNSAFE_IN_CLANG)):
            for level in ("-O1", "-O2", "-Os"):
                run(compiler, level, *INCLUDES, *probe)
                for flag in flags:
                    with self.subTest(f"{compiler} {level} {flag}"):
                        command = [compiler, level, *flag.split(), *INCLUDES, *probe]
                        refused = attempt(*command)
                        self.assertNotEqual(refused.returncode, 0)
                        self.assertIn("fast-math would change tokens", refused.stderr)
                        run(*command, "-fno-fast-math", "-ffp-contract=off")  # as it advises

    def check_by_hand(self, name, *compiler):
        folder = fresh_folder(name)
        objects = compile_each([*compiler, *NATIVE, *INCLUDES], SOURCES, folder)
        self.assertEqual([path.name for path in objects if has_assertions(path)], [])
        self.assert_exact([*objects, "-lm", "-pthread"], folder)

    def test_gcc_may_be_asked_to_fuse(self):
        self.check_by_hand("gcc-fused", "gcc", "-O2", *HARMLESS, "-ffp-contract=fast")

    def test_clang_may_be_asked_to_fuse_within_expressions(self):
        self.check_by_hand("clang-fused", "clang", "-O1", *HARMLESS, "-fapprox-func")

    def test_clang_takes_no_liberty_unless_it_optimises(self):
        """So it is no matter that nothing stops this build."""
        flags = ["-funsafe-math-optimizations", "-ffp-contract=fast", "-fno-honor-nans"]
        self.check_by_hand("clang-unoptimised", "clang", "-O0", *flags)


class Assertions(BuildTest):
    def test_cmake_builds_none_by_default(self):
        self.assertFalse(has_assertions(BUILD / "libtokdraw.a"))

    def test_a_test_build_has_them_and_is_not_installed(self):
        folder = fresh_folder("asserting")
        options = ["-DTOKDRAW_PROGRAMS=OFF", "-DCMAKE_C_FLAGS_RELEASE=-DNDEBUG"]
        run("cmake", "-S", ROOT, "-B", folder, "-G", "Ninja", "-DTOKDRAW_TESTS=ON", *options)
        run("cmake", "--build", folder, "--target", "tokdraw_static")
        self.assertTrue(has_assertions(folder / "libtokdraw.a"))
        refused = attempt("cmake", "--install", folder, "--prefix", folder / "prefix")
        self.assertIn("TOKDRAW_TESTS=OFF", refused.stderr)
        self.assertFalse((folder / "prefix").exists())

        # `make install` in the same folder, with the build step narrowed to the libraries.
        libraries = f"COMPILE=cmake --build {folder} --target tokdraw_static tokdraw_shared; :"
        run("make", "install", f"BUILD={folder}", f"PREFIX={folder}/prefix", libraries, cwd=ROOT)
        self.assertFalse(has_assertions(*folder.glob("prefix/**/libtokdraw.[as]*")))
