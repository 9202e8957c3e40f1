"""How often the loop stop fires: on greedy GPT-2, which loops, and on this repository's text."""

import subprocess
from pathlib import Path
from typing import Any

import tokdraw
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

ROOT = Path(__file__).resolve().parents[1]
MODEL = "openai-community/gpt2"
LENGTH = 256


def greedy_outputs(tokenizer: Any) -> list[list[int]]:
    prompts = (ROOT / "python/tokdraw/lab/defaults/prompts.txt").read_text().splitlines()
    batch = tokenizer([line for line in prompts if line], return_tensors="pt", padding=True)
    with torch.inference_mode():
        output = AutoModelForCausalLM.from_pretrained(MODEL).generate(
            **batch, do_sample=False, max_new_tokens=LENGTH, min_new_tokens=LENGTH
        )
    return list(output[:, -LENGTH:].tolist())


def passages(tokenizer: Any, *patterns: str) -> list[list[int]]:
    """The files, cut to the length of an output."""
    names = subprocess.check_output(["git", "ls-files", *patterns], cwd=ROOT, text=True).split()
    files = [tokenizer.encode((ROOT / name).read_text(), verbose=False) for name in names]
    return [ids[i : i + LENGTH] for ids in files for i in range(0, len(ids) - LENGTH + 1, LENGTH)]


def stopped_at(sampler: tokdraw.Sampler, tokens: list[int]) -> int | None:
    sequence = tokdraw.Sequence(sampler)
    for count, token in enumerate(tokens, 1):
        sequence.accept(token)
        if sequence.finish_reason:
            return count
    return None


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    loops = greedy_outputs(tokenizer)
    clean = [passages(tokenizer, "src/*.[ch]", "python/*.py"), passages(tokenizer, "*.md")]
    print(
        f"| `min_span` | of {len(loops)} greedy outputs | median tokens before the stop |", end=""
    )
    print(f" of {len(clean[0]):,} in source | of {len(clean[1])} in docs |\n|--:|--:|--:|--:|--:|")
    for span in (0, 30, 100):
        detection = {"max_pattern_size": 50, "min_count": 3, "min_span": span}
        sampler = tokdraw.Sampler(tokdraw.Vocab(len(tokenizer)), repetition_detection=detection)
        stops = sorted(filter(None, (stopped_at(sampler, tokens) for tokens in loops)))
        alarms = [sum(bool(stopped_at(sampler, tokens)) for tokens in kind) for kind in clean]
        print(f"| {span} | {len(stops)} | {stops[len(stops) // 2]} | {alarms[0]:,} | {alarms[1]} |")


if __name__ == "__main__":
    main()
