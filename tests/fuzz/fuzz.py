"""Runs libFuzzer on each target, starting from its corpus, and prints what that took."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote_to_bytes

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CORPUS_BYTES = 40_000  # for each target

# The words of a target's dictionary are the string literals in these sources.
SETTINGS = ["src/params/*.c"]
SOURCES = {
    "npy": ["programs/formats/tensors.c"],
    "safetensors": ["programs/formats/tensors.c"],
    "numbers": ["programs/formats/logits.c", "programs/formats/numbers.c"],
    "preset": [*SETTINGS, "programs/formats/yaml.c"],
    "gguf": SETTINGS,
    "values": SETTINGS,
    "run": [*SETTINGS, "programs/cli/run_request.c"],
    "server": ["src/params/table.c", "programs/server/*.c"],
}
EDGES = "2147483648 4294967296 9223372036854775807 18446744073709551615 1e308 1e-320 3e38 1e-45 -1"
JSON_WORDS = "Infinity -Infinity NaN null true false"


def corpus_file(target):
    return HERE / "corpus" / f"{target}.txt"


def encode(data):
    return "".join(chr(b) if 32 <= b < 127 and b != ord("%") else f"%{b:02X}" for b in data)


def write_dictionary(target, path):
    words = set(f"{EDGES} {JSON_WORDS}".split())
    for pattern in SOURCES.get(target, []):
        for source in ROOT.glob(pattern):
            for literal in re.findall(r'"([\w. ]+)"', source.read_text()):
                words.update(word for word in literal.split() if len(word) < 50)
    entries = [f'"{word}"\n' for word in sorted(words)]
    entries += [f'"\\"{word}\\":1,"\n' for word in sorted(words) if "_" in word]
    path.write_text("".join(entries))


class Campaign:
    """One target's working folder. What a run finds stays there for the next."""

    def __init__(self, build, target):
        self.target = target
        self.folder = build / "fuzz" / target
        self.inputs = self.folder / "inputs"
        self.inputs.mkdir(parents=True, exist_ok=True)
        for number, line in enumerate(corpus_file(target).read_text().splitlines()):
            (self.inputs / f"line-{number + 1}").write_bytes(unquote_to_bytes(line))
        # A copy, so that building again does not disturb a long run.
        self.program = shutil.copy(build / "tests" / "fuzz" / "fuzzer", self.folder)

    def call(self, *arguments):
        command = [self.program, f"-artifact_prefix={self.folder}/", "-timeout=120", *arguments]
        environment = {**os.environ, "TOKDRAW_FUZZ_TARGET": self.target}
        with open(self.folder / "log", "wb") as log:
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
            _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        return status == 0, usage.ru_utime + usage.ru_stime

    def fuzz(self, seconds):
        write_dictionary(self.target, self.folder / "words")
        start = time.monotonic()
        ok, cpu = self.call(
            f"-max_total_time={seconds}",
            f"-dict={self.folder}/words",
            "-max_len=1024",
            "-malloc_limit_mb=512",
            "-print_final_stats=1",
            self.inputs,
        )
        wall = time.monotonic() - start
        log = (self.folder / "log").read_text(errors="replace")
        runs = re.findall(r"number_of_executed_units: (\d+)", log) or ["?"]
        verdict = "ok" if ok else f"FAILED, see {self.folder}/log"
        print(f"| {self.target} | {wall:.0f} | {cpu:.0f} | {runs[-1]} | {verdict} |", flush=True)
        return ok

    def save(self):
        """Replaces the corpus by the fewest inputs that reach the same edges."""
        fewest = self.folder / "fewest"
        shutil.rmtree(fewest, ignore_errors=True)
        fewest.mkdir()
        ok, _ = self.call("-set_cover_merge=1", "-use_counters=0", fewest, self.inputs)
        lines = sorted((encode(path.read_bytes()) + "\n" for path in fewest.iterdir()), key=len)
        while sum(map(len, lines)) > CORPUS_BYTES:
            lines.pop()
        if ok:
            corpus_file(self.target).write_text("".join(sorted(lines)))
        return ok


def main():
    known = sorted(path.stem for path in (HERE / "corpus").glob("*.txt"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", help=f"of {' '.join(known)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--save", action="store_true", help="only minimise into corpus/")
    args = parser.parse_intermixed_args()
    for target in set(args.targets) - set(known):
        parser.error(f"no target {target}")

    def work(target):
        campaign = Campaign(args.build.resolve(), target)
        return campaign.save() if args.save else campaign.fuzz(args.seconds)

    if not args.save:
        print(
            "| target | wall s | CPU s | executions | result |\n|---|---|---|---|---|", flush=True
        )
    with ThreadPoolExecutor(args.jobs) as pool:
        return 0 if all(list(pool.map(work, args.targets or known))) else 1


if __name__ == "__main__":
    sys.exit(main())
