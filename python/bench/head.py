"""Prints what the head saves: alone with cold caches, and inside transformers' `generate`."""

import argparse
import functools
import io
import statistics
import subprocess
import time
import wave
from collections.abc import Callable, Iterable
from typing import Any

import numpy
import tokdraw
import tokdraw.transformers
import torch
import transformers
from torch.nn.functional import linear

MODELS = {
    "distilgpt2": ("distilbert/distilgpt2", "AutoModelForCausalLM"),
    "GPT-2": ("openai-community/gpt2", "AutoModelForCausalLM"),
    "SmolLM2-135M": ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
    "flan-t5-small": ("google/flan-t5-small", "AutoModelForSeq2SeqLM"),
    "whisper-tiny": ("openai/whisper-tiny", "AutoModelForSpeechSeq2Seq"),
}
PRUNING: dict[str, dict[str, Any]] = {
    "greedy": {"temperature": 0},
    "temperature 1": {},
    "min-p 0.05": {"min_p": 0.05},
    "top-k 50": {"top_k": 50},
    "top-p 0.9": {"top_p": 0.9},
}
NOT_PRUNING: dict[str, dict[str, Any]] = {
    "typical 0.9": {"typical_p": 0.9},
    "top-p 0.9 at temperature 30": {"top_p": 0.9, "temperature": 30},
}
PROMPTS = [
    "Write a story about a dog that lives by the sea.",
    "Scientists have long wondered why",
    "Explain how to sort a list of numbers in Python.",
    "Dear Sam, thank you for",
]
SPEECH = (
    "The river ran low that summer, so the mill stood still and the miller took to mending boats. "
    "Every morning he walked down to the harbour, and every evening he came home with a new story."
)
NEW_TOKENS, ROUNDS = 32, 3
SWEEP_BYTES = 256 << 20


def inputs_for(name: str, model: Any) -> list[dict[str, Any]]:
    processor = transformers.AutoProcessor.from_pretrained(name)
    if model.main_input_name == "input_ids":
        return [dict(processor(prompt, return_tensors="pt")) for prompt in PROMPTS]
    inputs = []
    for speed in ("130", "150", "170", "190"):
        spoken = subprocess.check_output(["espeak-ng", "-s", speed, "--stdout", SPEECH])
        with wave.open(io.BytesIO(spoken)) as file:
            samples = numpy.frombuffer(file.readframes(len(spoken)), numpy.int16) / 32768
            times = numpy.arange(0, len(samples), file.getframerate() / 16000)
        audio = numpy.interp(times, numpy.arange(len(samples)), samples)
        heard = processor(audio, sampling_rate=16000, return_tensors="pt")
        inputs.append({**heard, "language": "en"})
    return inputs


def generate(model: Any, inputs: dict[str, Any], **options: Any) -> None:
    torch.manual_seed(0)
    options |= {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    if "input_ids" in inputs:
        options["do_sample"] = True
    tokdraw.transformers.generate(model, **inputs, **options)


def real_states(model: Any, inputs: list[dict[str, Any]]) -> list[torch.Tensor]:
    states: list[torch.Tensor] = []
    layer = model.get_output_embeddings()
    with layer.register_forward_pre_hook(lambda _, given: states.append(given[0][0, -1].clone())):
        for each in inputs:
            generate(model, each)
    return states


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def time_steps(weights: torch.Tensor, states: list[torch.Tensor]) -> dict[str, float]:
    """Mean seconds a step. Each contender has its own weights and takes turns with a sweep of
    other memory, so over half a gigabyte passes through the caches between two of its steps."""
    context, vocab = tokdraw.Context(), tokdraw.Vocab(len(weights))
    narrow, full = weights.bfloat16(), tokdraw.Head(weights.clone())
    calls: dict[str, Callable[[torch.Tensor], object]] = {
        "f32": lambda state: linear(state[None], weights),
        "bf16": lambda state: linear(state[None].bfloat16(), narrow),
        "full": functools.partial(full.logits, context=context),
    }
    sequences = {}
    for name, settings in (PRUNING | NOT_PRUNING).items():
        sequences[name] = tokdraw.Sequence(tokdraw.Sampler(vocab, seed=1, **settings), [])
        head = tokdraw.Head(weights.clone())
        calls[name] = functools.partial(context.next, sequence=sequences[name], head=head)

    sweep = torch.ones(SWEEP_BYTES // 4)
    times: dict[str, list[float]] = {name: [] for name in calls}
    for state in states:
        sweep.sum()
        for name, call in calls.items():
            times[name].append(seconds(call, state))
    plain = {name: tokdraw.Sequence(each.sampler, []) for name, each in sequences.items()}
    for state in states:
        row = full.logits(state, context=context)
        for each in plain.values():
            context.next(row, each)
    assert all(each.output == sequences[name].output for name, each in plain.items())
    return {name: statistics.fmean(each) for name, each in times.items()}


def time_generate(model: Any, inputs: dict[str, Any]) -> list[float]:
    """Tokens a second, without the head and with it."""
    calls = [functools.partial(generate, model, inputs, head=head) for head in (False, True)]
    rounds = [[seconds(call) for call in calls] for _ in range(ROUNDS)]
    return [NEW_TOKENS / min(each) for each in zip(*rounds, strict=True)]


def print_table(title: str, columns: Iterable[str], rows: dict[str, list[str]]) -> None:
    names = list(columns)
    print(f"| {title} | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    print("".join(f"| {name} | {' | '.join(cells)} |\n" for name, cells in rows.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}")
    chosen = parser.parse_args().models or list(MODELS)
    if unknown := set(chosen) - MODELS.keys():
        parser.error(f"there is no model {min(unknown)}")
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()

    gains, costs, wholes = {}, {}, {}
    for label in chosen:
        name, loader = MODELS[label]
        model = getattr(transformers, loader).from_pretrained(name, dtype=torch.float32)
        weights, inputs = model.get_output_embeddings().weight.detach(), inputs_for(name, model)
        step = time_steps(weights, real_states(model, inputs))
        gains[label] = [f"{step['f32'] * 1e3:.1f}", f"{step['bf16'] * 1e3:.1f}"] + [
            f"{step['f32'] / step[each]:.1f}, {step['bf16'] / step[each]:.1f}" for each in PRUNING
        ]
        costs[label] = [f"{step['full'] * 1e3:.1f}"]
        costs[label] += [f"{step[each] / step['full']:.2f}" for each in NOT_PRUNING]
        without, with_head = time_generate(model, inputs[0])
        wholes[label] = [f"{without:.1f}", f"{with_head:.1f}", f"{with_head / without:.2f}"]
        wholes[label].append(f"{seconds(tokdraw.Head, weights):.2f}")

    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{versions}, {tokdraw.Context().isa}\n")
    print_table("times faster than f32, bf16", ["torch f32, ms", "torch bf16, ms", *PRUNING], gains)
    print_table("times the full product", ["full product, ms", *NOT_PRUNING], costs)
    print_table(
        "`generate`, tokens a second", ["tokdraw", "with `head`", "ratio", "build, s"], wholes
    )


if __name__ == "__main__":
    main()
