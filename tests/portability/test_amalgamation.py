"""The two files of `make amalgamation`, with no include path and no flag but -O2."""

import shutil

from builds import (
    AMALGAMATION,
    HERE,
    ROOT,
    BuildTest,
    compile_amalgamation,
    fresh_folder,
    public_functions,
    run,
)


def symbols(which, path):
    return set(run("nm", "--extern-only", which, "--format=just-symbols", path).split())


class Amalgamation(BuildTest):
    def check(self, compiler):
        folder = fresh_folder(f"{compiler}-amalgamation")
        made = compile_amalgamation(folder, compiler, "-O2")
        self.assert_exact([made, "-lm", "-pthread"], folder)
        shutil.copy(AMALGAMATION.with_suffix(".h"), folder)
        shutil.copy(ROOT / "examples/minimal.c", folder / "app.c")
        run(compiler, "-O2", "app.c", made, "-lm", "-pthread", cwd=folder)
        self.assertEqual(run(folder / "a.out").strip(), "1 1 2 2 1 2 2 1")
        defined = symbols("--defined-only", made)
        public = {name for name in defined if not name.startswith("tokdraw_private_")}
        self.assertEqual(public, public_functions())
        self.assertNotIn("__assert_fail", symbols("--undefined-only", made))

    def test_gcc(self):
        self.check("gcc")

    def test_clang(self):
        self.check("clang")

    def test_threads_and_presets_can_be_left_out(self):
        folder = fresh_folder("bare")
        flags = ["-std=c11", "-O1", "-DTOKDRAW_NO_THREADS", "-DTOKDRAW_NO_PRESETS"]
        made = compile_amalgamation(folder, "cc", *flags)
        self.assert_exact([made, "-lm"], folder, threads=1)
        self.assertNotIn("pthread", " ".join(symbols("--undefined-only", made)))
        self.assertNotIn(b"a Modelfile has no escapes", made.read_bytes())
        run(
            "cc", HERE / "left_out.c", f"-I{AMALGAMATION.parent}", made, "-lm", "-o", folder / "app"
        )
        self.assertRegex(run(folder / "app"), "unavailable: threads.*\nunavailable: .*presets")
