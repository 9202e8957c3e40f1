"""How often each detector flags text that has no watermark, and how long marked text must be.

The unmarked texts are pieces of this repository's pages and C source, each with a key of its own.
"""

import math
import random
import statistics
from pathlib import Path
from typing import Any

import tokdraw
import torch
import transformers

MODEL, LENGTH, TRIALS = "distilbert/distilgpt2", 200, 2000
SCHEMES = ["lefthash", "selfhash", "synthid", "gumbel", "dual_key_gumbel"]
ROOT = Path(__file__).parents[1]
VOCAB = tokdraw.Vocab(50257)


def marking(scheme: str, keys: random.Random, **settings: Any) -> tokdraw.Sampler:
    if scheme == "synthid":
        settings["watermark_keys"] = keys.sample(range(1 << 16), 30)
    elif "gumbel" in scheme:
        settings["watermark_config"] = {"algorithm": scheme, "key": keys.getrandbits(64)}
    else:
        config = {"seeding_scheme": scheme, "context_width": 4 if scheme == "selfhash" else 1}
        settings["watermarking_config"] = config | {"hashing_key": keys.getrandbits(62)}
    return tokdraw.Sampler(VOCAB, **settings)


def generate(samplers: list[tokdraw.Sampler], prompt: list[int], length: int) -> list[list[int]]:
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    sequences = [tokdraw.Sequence(sampler, prompt) for sampler in samplers]
    new, cache, context = [prompt] * len(samplers), transformers.DynamicCache(), tokdraw.Context()
    for _ in range(length):
        with torch.no_grad():
            rows = model(torch.tensor(new), past_key_values=cache).logits[:, -1]
        new = [[context.next(row, each)] for row, each in zip(rows, sequences, strict=True)]
    return [list(each.output) for each in sequences]


def main() -> None:
    transformers.logging.set_verbosity_error()
    tokenizer, keys = transformers.AutoTokenizer.from_pretrained(MODEL), random.Random(0)
    files = sorted([*ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.c")])
    tokens = [token for path in files for token in tokenizer.encode(path.read_text())]
    pieces = [tokens[at : at + LENGTH] for at in range(0, len(tokens) - LENGTH, LENGTH)]
    pieces = keys.choices(pieces, k=TRIALS)

    print(f"{TRIALS} unmarked texts of {LENGTH} tokens; marked: median of 4 texts of 50 tokens\n")
    print("| scheme | unmarked, p <= 0.05 | p <= 0.01 | p <= 0.001 | marked, log10 p |")
    print("|---|--:|--:|--:|--:|")
    samplers = [marking(each, keys, min_p=0.05, seed=i) for i, each in enumerate(SCHEMES * 4)]
    texts = generate(samplers, tokenizer.encode("The old lighthouse keeper said that"), 50)
    marked = [sampler.detect(text).p_value for sampler, text in zip(samplers, texts, strict=True)]
    for index, scheme in enumerate(SCHEMES):
        found = [marking(scheme, keys).detect(piece).p_value for piece in pieces]
        shares = [sum(p <= level for p in found) / TRIALS for level in (0.05, 0.01, 0.001)]
        strength = math.log10(statistics.median(marked[index :: len(SCHEMES)]))
        print(f"| {scheme} |", *(f"{share:.2%} |" for share in shares), f"{strength:.0f} |")


if __name__ == "__main__":
    main()
