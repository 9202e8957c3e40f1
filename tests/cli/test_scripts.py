"""The scripts that CI rests on: its total, its lanes and its pins."""

import os
import runpy
import shutil
import subprocess
import sys

from support import ROOT, ProgramTest

count = runpy.run_path(ROOT / "scripts" / "run_tests.py")["count"]


class Scripts(ProgramTest):
    def test_each_runner(self):
        for output, wanted in {
            "[  PASSED  ] 3 test(s).\n[  FAILED  ] 1 test(s), listed below:\n[  FAILED  ] a\n": (
                3,
                1,
                0,
            ),
            "[  PASSED  ] 2 test(s).\n[  SKIPPED ] tests: 1 test(s), listed below:\n": (2, 0, 1),
            "Ran 1 test in 0.1s\n\nOK\n": (1, 0, 0),
            "Ran 9 tests in 0.1s\n\nFAILED (failures=1, errors=2, skipped=3)\n": (3, 3, 3),
            "=== 1 failed, 5 passed, 2 skipped, 1 warning, 1 error in 61.2s (0:01:01) ===\n": (
                5,
                2,
                2,
            ),
            "7 passed in 0.1s\n4 passed, 0 failed\n": (11, 0, 0),
            "     | 4 passed, 1 failed\nall 12 passed, it said\n": (0, 1, 0),
            "Ran 0 tests in 0.0s\n\nOK\n": (0, 1, 0),
            "": (0, 1, 0),
        }.items():
            tally = count(output, 0)
            self.assertEqual((tally["passed"], tally["failed"], tally["skipped"]), wanted, output)

    def script(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        self.file(name, f"#!/bin/sh\n{text}\n").chmod(0o755)

    def ci(self, **steps):
        """A checkout that has only these steps, and installs nothing."""
        self.script("scripts/need", "")
        for number, (name, text) in enumerate(steps.items(), 10):
            self.script(f".ci/steps/{number}-{name}", text)
        for name in (".ci/run", "scripts/run_tests.py"):
            shutil.copy(ROOT / name, self.folder / name)
        return self.folder / ".ci/run"

    def ending(self, *command):
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        return done.returncode, done.stdout.splitlines()[-1]

    def test_a_step_that_ran_no_test_fails(self):
        run = self.ci(silent="true", skips="echo 4 skipped in 0.1s", elsewhere="exit 77")
        self.assertEqual(self.ending(run, "silent"), (1, "0 passed, 1 failed"))
        self.assertEqual(self.ending(run, "skips"), (1, "0 passed, 1 failed"))
        self.assertEqual(self.ending(run, "elsewhere"), (0, "0 passed, 0 failed"))

    def test_lanes_run_side_by_side_and_each_in_order(self):
        await_b = "timeout 60 sh -c 'until [ -e b ]; do sleep 0.05; done'"
        run = self.ci(
            last="[ -e both ] && echo 1 passed",
            a=f"# Lane: x\n{await_b} && touch a && echo 1 passed",
            b="# Lane: y\ntouch b && echo 1 passed",
            both="# Lane: x y\n[ -e a ] && touch both && echo 1 passed",
        )
        self.assertEqual(self.ending(run), (0, "4 passed, 0 failed"))

    def test_a_suite_needs_a_summary_or_its_expected_output(self):
        self.ci(none="")
        self.file(
            "CTestTestfile.cmake",
            """add_test(silent true)
            add_test(right echo hello)
            add_test(wrong echo goodbye)
            set_tests_properties(right wrong PROPERTIES PASS_REGULAR_EXPRESSION "^hello\n$")""",
        )
        ending = self.ending(sys.executable, "scripts/run_tests.py", "suites", ".")
        self.assertEqual(ending, (1, "1 passed, 2 failed"))

    def test_an_environment_is_installed_only_when_it_differs_from_the_pins(self):
        self.script("bin/micromamba", 'echo "$1" >>calls')
        pin = subprocess.check_output([ROOT / "scripts/pins", "llama.cpp"], text=True).strip()
        path = f"PATH={self.folder}/bin:{os.environ['PATH']}"
        command = ["env", path, f"XDG_CACHE_HOME={self.folder}", ROOT / "scripts/conda-env"]
        folder = self.folder / "tokdraw/e"
        right = pin.replace("==", "-")
        for installed in ("llama.cpp-1-cpu_0", f"{right}-cuda_0", f"{right}-cpu_0", "other-1-0"):
            self.assertEqual(self.ending(*command, "e", "llama.cpp"), (0, str(folder)))
            (folder / "conda-meta").mkdir(parents=True, exist_ok=True)
            (folder / "conda-meta" / f"{installed}.json").touch()
        self.assertEqual((self.folder / "calls").read_text(), "create\ninstall\ninstall\n")

    def test_ci_goes_on_after_a_failed_step_and_counts_it(self):
        run = self.ci(bad="echo 2 passed, 0 failed\nexit 3", good="echo 5 passed, 0 failed")
        for command, wanted in {
            (run,): (1, "7 passed, 1 failed"),
            (run, "good"): (0, "5 passed, 0 failed"),
            # A CI service may name the shell itself, and then the first line counts for nothing.
            ("bash", ".ci/run"): (1, "7 passed, 1 failed"),
            ("sh", ".ci/run", "good"): (0, "5 passed, 0 failed"),
        }.items():
            self.assertEqual(self.ending(*command), wanted)
