"""Runs test programs side by side, and adds up the summaries that they print.

usage: run_tests.py suites BUILD_FOLDER    a build's C tests and the program's tests
       run_tests.py steps [STEP...]        .ci/steps, named as 10-test, 10 or test
"""

import json
import os
import re
import sys
import textwrap
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, Popen, check_output

ROOT = Path(__file__).resolve().parent.parent
HUNG_SECONDS = 600  # so that a suite that loops forever fails by name
DOES_NOT_APPLY = 77  # a step's exit status on a machine that it is not for, as in Automake

CMOCKA = re.compile(r"^\[ +(PASSED|FAILED|SKIPPED) +\] (?:\S+: )?(\d+) test\(s\)", re.M)
UNITTEST = re.compile(r"^Ran (\d+) tests? in \S+\n\n(?:OK|FAILED)(?: \((.*)\))?$", re.M)
# pytest's last line, and the plain "N passed, N failed".
COUNTS = re.compile(r"^=* ?((?:\d+ [a-z]+(?:, )?)+)(?: in [\d.]+s.*)?$", re.M)
SKIP = re.compile(r"^.* \.\.\. skipped .*$|^\[ +SKIPPED +\] \w+$", re.M)

Tally = Counter[str]  # of "passed", "failed" and "skipped"
Outcome = tuple[Tally, str]  # with its line for the log


def count(output: str, status: int) -> Tally:
    """The tests in a program's output. It has failed if its status says so, or if it has none."""
    found: Tally = Counter()
    for outcome, number in CMOCKA.findall(output):
        found[outcome.lower()] += int(number)
    for ran, details in UNITTEST.findall(output):
        others = {word: int(n) for word, n in re.findall(r"([a-z][a-z ]*)=(\d+)", details)}
        found.update(others, passed=max(0, int(ran) - sum(others.values())))
    for number, outcome in re.findall(r"(\d+) ([a-z]+)", ", ".join(COUNTS.findall(output))):
        found[outcome] += int(number)
    failed = sum(found[word] for word in ("failed", "failures", "error", "errors"))
    if status != 0 or found["passed"] + found["skipped"] == 0:
        failed = max(failed, 1)
    return Counter(passed=found["passed"], failed=failed, skipped=found["skipped"])


def outcome(name: str, tally: Tally, start: float) -> Outcome:
    """In words that `count` does not read, so that a part is not added to its own total."""
    verdict = "FAILED" if tally["failed"] else "ok"
    counts = ", ".join(f"{word} {tally[word]}" for word in ("passed", "failed", "skipped"))
    return tally, f"{verdict:6} {name:28} {time.monotonic() - start:6.1f} s  {counts}"


def execute(command: list[str], folder: Path, live: bool = False) -> tuple[str, int]:
    """Its output and exit status."""
    lines = []
    with Popen(
        command, cwd=folder, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, errors="replace"
    ) as process:
        for line in process.stdout or []:
            lines.append(line)
            if live:
                print(line, end="", flush=True)
    return "".join(lines), process.returncode


def run_suite(build: Path, name: str, command: list[str], expected: list[str]) -> Outcome:
    """A program with no summary, such as an example, is one test if its output is `expected`."""
    start = time.monotonic()
    output, status = execute(["timeout", "--verbose", str(HUNG_SECONDS), *command], build)
    if expected:
        matches = any(re.search(pattern, output, re.S) for pattern in expected)
        output += "1 passed\n" if matches else f"The output should match {expected}\n"
    tally, line = outcome(name, count(output, status), start)
    shown = output if tally["failed"] else "\n".join(dict.fromkeys(SKIP.findall(output)))
    print(f"{line}\n{textwrap.indent(shown, '     | ')}".rstrip() + "\n", end="", flush=True)
    return tally, line


def run_suites(build: Path) -> list[Outcome]:
    os.environ["TOKDRAW_PROGRAM"] = str(build / "tokdraw")
    suites = []
    listing = check_output(["ctest", "--show-only=json-v1"], cwd=build)
    for test in json.loads(listing)["tests"]:
        properties = {each["name"]: each["value"] for each in test.get("properties", [])}
        expected = properties.get("PASS_REGULAR_EXPRESSION", [])
        suites.append((test["name"], test.get("command", ["false"]), expected))
    folder = ROOT / "tests" / "cli"
    unittest = [sys.executable, "-m", "unittest", "discover", "-v", "-s", str(folder), "-p"]
    suites += [(f"cli/{f.stem}", [*unittest, f.name], []) for f in sorted(folder.glob("test_*.py"))]
    with ThreadPoolExecutor(int(os.environ.get("JOBS") or os.cpu_count() or 1)) as pool:
        return list(pool.map(lambda suite: run_suite(build, *suite), suites))


def run_step(step: Path, after: list[Future[Outcome]], live: bool) -> Outcome:
    """Unless it is live, its output comes in one piece at its end."""
    wait(after)
    start, heading = time.monotonic(), f"\n==== {step.name}\n"
    print(heading if live else "", end="", flush=True)
    # Through env, a step that cannot start is a failure like any other.
    output, status = execute(["env", str(step)], ROOT, live)
    print("" if live else heading + output, end="", flush=True)
    tally = Counter(skipped=1) if status == DOES_NOT_APPLY else count(output, status)
    if status == 0 and not tally["passed"]:
        print(f"{step.name} ran no test.", flush=True)
        tally["failed"] = max(tally["failed"], 1)
    return outcome(step.name, tally, start)


def lanes_of(step: Path) -> set[str]:
    return set(" ".join(re.findall(r"^# Lane: (.+)$", step.read_text("utf-8"), re.M)).split())


def run_steps(wanted: list[str]) -> list[Outcome]:
    """A step waits for earlier ones that share a lane with it. With no lane it runs last, alone."""
    steps = sorted((ROOT / ".ci" / "steps").glob("[0-9][0-9]-*"))
    names = {step: {step.name, *step.name.split("-", 1)} for step in steps}
    if unknown := set(wanted).difference(*names.values()):
        sys.exit(f"No step {' '.join(unknown)}. The steps: {' '.join(s.name for s in steps)}")
    lanes = {step: lanes_of(step) for step in steps if not wanted or names[step] & set(wanted)}
    started: dict[Path, Future[Outcome]] = {}
    with ThreadPoolExecutor(len(lanes)) as pool:
        for step, own in sorted(lanes.items(), key=lambda item: not item[1]):
            after = [job for other, job in started.items() if not own or own & lanes[other]]
            live = not own or all(own & theirs for theirs in lanes.values() if theirs)
            started[step] = pool.submit(run_step, step, after, live)
    outcomes = [started[step].result() for step in lanes]
    print("\n==== all steps", *(line for _, line in outcomes), sep="\n")
    return outcomes


def main() -> int:
    match sys.argv[1:]:
        case ["suites", build]:
            outcomes = run_suites(Path(build).resolve())
        case ["steps", *wanted]:
            outcomes = run_steps(wanted)
        case _:
            sys.exit(__doc__)
    total: Tally = sum((tally for tally, _ in outcomes), Counter())
    if total["skipped"]:
        print(f"{total['skipped']} skipped")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    sys.exit(main())
