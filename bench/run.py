"""Runs the whole benchmark, and writes performance.md, performance.svg and performance.json into
the build folder. `make bench` builds what it needs and calls it."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import chart
import torch
import transformers
from results import Result, Results
from tables import all_tables, headline
from transformers_contender import Generation

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "performance.md"
README = ROOT / "README.md"
MODELS = ["gpt2", "smollm2", "mbert", "xlm-roberta"]

PEERS = "-c floor,tokdraw,llama.cpp,transformers"
BASIC = "greedy,min-p,top-k,temperature,top-p,typical"
SIZES = [f"peaked:{n}{t}" for t in ("", ":bf16") for n in (32000, 262144, 2097152)]

# The parts of the run, and tokdraw-bench's arguments for each.
PLAN = {
    "synthetic": [f"{PEERS} -s main,other -r peaked,flat", "-s top-k -r peaked:bf16,flat:bf16"],
    "real": [f"{PEERS} -s {BASIC},penalties -n 8 -r {{models}}"],
    "cliffs": ["-s cliff -n 4", "-s main,other -n 2 -r equal,ascending,descending,ties:bf16"],
    "vocabularies": [
        f"-s greedy,top-k,temperature,top-p,typical,penalties -n 8 -r {','.join(SIZES)}"
    ],
    "batches": [
        "-c floor,tokdraw,two-threads,llama.cpp -s mixed -r peaked -b 16 -n 32",
        "-c floor,tokdraw,two-threads,llama.cpp -s mixed -r peaked -b 256",
    ],
    "marks": ["-s min-p,marks -n 2 -r peaked,flat", "-s min-p,gumbel,synthid -n 4 -r {models}"],
    "histories": [f"-s history -r peaked -n 2 -H {tokens}" for tokens in (100000, 1000000)],
}


def measure(program: Path, arguments: list[str]) -> Iterator[Result]:
    """Runs tokdraw-bench, and runs a step of transformers whenever it asks."""
    command = [str(program), "--json", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        for line in child.stdout:
            message = json.loads(line)
            if "begin" in message:
                generation = Generation(message["begin"], message["prompt"])
            elif "row_bytes" in message:
                child.stdin.write(
                    b"%f\n" % generation.step(child.stdout.read(message["row_bytes"]))
                )
                child.stdin.flush()
            else:
                yield Result(**message)
    if child.returncode:
        sys.exit(f"Failed: {' '.join(command)}")


def recorded_models(wanted: list[str]) -> list[str]:
    """A model that cannot be downloaded is left out; the recorder says why."""
    command = [sys.executable, str(ROOT / "data" / "record.py"), "cache", *wanted]
    folder = Path(subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.strip())
    return [model for model in wanted if (folder / f"{model}.safetensors").exists()]


def measure_all(build: Path, models: str, smoke: bool) -> Results:
    results: Results = {}
    for part, commands in PLAN.items():
        print(f"Timing: {part}", file=sys.stderr)
        results[part] = []
        for command in commands:
            arguments = command.format(models=models).split(" ") + (["-n", "1"] if smoke else [])
            results[part] += measure(build / "tokdraw-bench", arguments)
    for result in results["batches"]:
        if result.own("token_hash") != result.contenders["two-threads"]["token_hash"]:
            sys.exit(f"In a batch of {result.batch}, two threads drew other tokens than one")
    return results


def run(build: Path, smoke: bool) -> dict[str, object]:
    models = ",".join(recorded_models(MODELS[:1] if smoke else MODELS))
    if not models:
        sys.exit("No real rows could be recorded. `make bench-quick` needs none.")
    before = os.times()
    results = measure_all(build, models, smoke)
    *cpu_times, elapsed = (now - then for now, then in zip(os.times(), before, strict=True))
    return {
        "machine": machine(results["synthetic"][0], sum(cpu_times) / elapsed),
        "results": results,
    }


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    pairs = re.findall(r"^(.+?)\s*: (.*)$", cpuinfo.read_text() if cpuinfo.exists() else "", re.M)
    cpu = dict(pairs)
    if "model name" not in cpu:
        return platform.processor() or platform.machine()
    # A virtual machine's name for its processor often omits the generation.
    family = f" (family {cpu['cpu family']}, model {cpu['model']})" if "cpu family" in cpu else ""
    return (
        cpu["model name"] + family + (", virtual" if "hypervisor" in cpu.get("flags", "") else "")
    )


def llama_build() -> str:
    packages = sorted(Path(sys.prefix).glob("conda-meta/llama.cpp-*.json"))
    return f"b{packages[0].name.split('-')[1]} from conda-forge" if packages else "of unknown build"


def machine(result: Result, cpu_share: float) -> str:
    # Other work interrupts long steps more often than short ones, which flatters tokdraw.
    busy = (
        f" The machine was busy (the run had {cpu_share:.0%} of a core): the peers look too slow."
    )
    return (
        f"{processor()}, {os.cpu_count()} cores, {platform.system()}. "
        f"tokdraw {result.version} ({result.own('isa')}, {result.compiler}), "
        f"llama.cpp {llama_build()}, transformers {transformers.__version__} "
        f"on torch {torch.__version__}. One thread each."
    ) + (busy if cpu_share < 0.9 else "")


def fill_page(path: Path, blocks: dict[str, str]) -> str:
    """Replaces what lies between each `<!-- NAME -->` and the next `<!-- end -->`."""
    page = path.read_text()
    for name, block in blocks.items():
        before, opening, rest = page.partition(f"<!-- {name} -->")
        _, closing, after = rest.partition("<!-- end -->")
        if not closing:
            sys.exit(f"{path} has lost its <!-- {name} --> block")
        page = f"{before}{opening}\n{block}\n{closing}{after}"
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that holds tokdraw-bench")
    parser.add_argument("--again", action="store_true", help="redo the last run's page untimed")
    purpose = parser.add_mutually_exclusive_group()
    purpose.add_argument("--publish", action="store_true", help="copy the page and chart to docs/")
    purpose.add_argument("--smoke", action="store_true", help="one round, to check that it works")
    arguments = parser.parse_args()
    stem = arguments.build / ("smoke" if arguments.smoke else "performance")
    saved, page, picture = (stem.with_suffix(suffix) for suffix in (".json", ".md", ".svg"))

    if not arguments.again:
        saved.write_text(
            json.dumps(run(arguments.build, arguments.smoke), default=asdict, indent=1)
        )
    elif not saved.exists():
        sys.exit(f"There is no earlier run in {saved}")
    record = json.loads(saved.read_text())
    results = {part: [Result(**r) for r in lines] for part, lines in record["results"].items()}

    blocks = {"machine": record["machine"]} | all_tables(results)
    page.write_text(fill_page(PAGE, blocks))
    readme = fill_page(README, {"headline": headline(results)})
    chart.draw(results["synthetic"], blocks["machine"], picture)
    if arguments.publish:
        README.write_text(readme)
        shutil.copy(page, PAGE)
        shutil.copy(picture, PAGE.with_suffix(".svg"))
    if not arguments.smoke:
        print(*(f"## {name}\n\n{block}" for name, block in blocks.items()), sep="\n\n", end="\n\n")
    print(f"Wrote {PAGE if arguments.publish else page} and its chart")


if __name__ == "__main__":
    main()
