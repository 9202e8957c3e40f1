"""Compares one llama-server with and without the preload, and prints Markdown.

Both run at once and take turns at the same requests. timer.c times each token's sample and accept
inside the server, right after the decode.
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import quick_model
from llama_server import Server, serving

QUICK_VOCABULARY = 151_936  # Qwen's
ONLY = {"top_k": 0, "top_p": 1.0, "min_p": 0.0, "temperature": 1.0}
SETTINGS: dict[str, dict[str, Any]] = {
    "default chain": {},
    "top-p 0.95 alone": ONLY | {"top_p": 0.95},
    "default, penalty, DRY": {"repeat_penalty": 1.1, "dry_multiplier": 0.8},
    "default, `post_sampling_probs`": {"n_probs": 5, "post_sampling_probs": True},
}
PROMPT = "Once upon a time, there was a"


@dataclass
class Measures:
    microseconds: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)


def one_round(server: Server, times: IO[str], bodies: list[dict[str, Any]], into: Measures) -> None:
    began = time.perf_counter()
    with ThreadPoolExecutor(len(bodies)) as pool:
        replies = list(pool.map(lambda body: server.complete(**body), bodies))
    seconds = time.perf_counter() - began
    into.rates.append(sum(reply["tokens_predicted"] for reply in replies) / seconds)
    into.microseconds += [int(line) / 1000 for line in times]


def compare(
    arguments: argparse.Namespace, label: str, model: Path, slots: int, tokens: int
) -> None:
    timer, preload = (arguments.build / f"libtokdraw-llama{end}.so" for end in ("-timer", ""))
    flags = ["--threads", arguments.threads, "--parallel", slots, "--ctx-size", slots * 512]
    with contextlib.ExitStack() as stack:
        servers = []
        for libraries in (timer, f"{timer}:{preload}"):
            times = stack.enter_context(tempfile.NamedTemporaryFile("r"))
            variables = {"LD_PRELOAD": libraries, "TIMER_OUTPUT": times.name}
            server = stack.enter_context(serving(arguments.llama, model, *flags, **variables))
            servers.append((server, times.file))
        for name, settings in list(SETTINGS.items())[: arguments.settings]:
            stock, ours = Measures(), Measures()
            for turn in range(1 + arguments.rounds):
                body = settings | {"prompt": PROMPT, "n_predict": tokens if turn else 2}
                bodies = [body | {"seed": turn * slots + slot} for slot in range(slots)]
                for (server, file), into in zip(servers, (stock, ours), strict=True):
                    one_round(server, file, bodies, into if turn else Measures())
            print_row([label, str(slots), name], stock, ours)


def print_row(cells: list[str], stock: Measures, ours: Measures) -> None:
    their_time, our_time = (statistics.mean(each.microseconds) for each in (stock, ours))
    medians = statistics.median(stock.microseconds) / statistics.median(ours.microseconds)
    their_rate, our_rate = (statistics.median(each.rates) for each in (stock, ours))
    cells += [f"{their_time:.0f}", f"{our_time:.0f}", f"{their_time / our_time:.1f}"]
    cells += [f"{medians:.1f}", f"{their_rate:.0f}", f"{our_rate:.0f}"]
    print("|", " | ".join([*cells, f"{our_rate / their_rate:.2f}"]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with the preload and the timer")
    parser.add_argument("llama", type=Path, help="llama.cpp's prefix or checkout")
    parser.add_argument("model", type=Path, help="a real model")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--settings", type=int, help="time only the first so many")
    parser.add_argument("--only", choices=["real", "quick"], help="time only this model")
    arguments = parser.parse_args()
    arguments.build = arguments.build.resolve()

    print(
        "| model | slots | settings | stock, mean µs | tokdraw | ratio | of medians "
        "| stock, tokens/s | tokdraw | ratio |\n|---|--:|---|--:|--:|--:|--:|--:|--:|--:|"
    )
    if arguments.only != "quick":
        compare(arguments, arguments.model.name, arguments.model, slots=1, tokens=24)
    if arguments.only != "real":
        with tempfile.TemporaryDirectory() as folder:
            model = quick_model.write(Path(folder) / "quick.gguf", QUICK_VOCABULARY)
            compare(arguments, "quick", model, slots=1, tokens=128)
            compare(arguments, "quick", model, slots=32, tokens=16)


if __name__ == "__main__":
    main()
