"""Prints the CPU microseconds of one step of beam search, in transformers and in tokdraw.

A stand-in model hands out prepared rows. A step is what the loop does between one call of the model
and the next. The time is the CPU's, since on a busy machine a long step also waits more often.
"""

import ctypes
import functools
import statistics
import time
from typing import Any

import tokdraw.transformers
import torch
import transformers
from transformers.modeling_outputs import CausalLMOutputWithPast

COLUMNS, BEAMS, STEPS, ROUNDS = 128_256, 4, 12, 5
SETTINGS: dict[str, dict[str, Any]] = {
    "plain": {},
    "no repeated 3-gram": {"no_repeat_ngram_size": 3},
    "repetition penalty": {"repetition_penalty": 1.2},
    "sampled, top-p 0.9": {"do_sample": True, "top_k": 0, "top_p": 0.9},
}


class StandIn(transformers.LlamaForCausalLM):  # type: ignore[misc]
    def __init__(self) -> None:
        sizes = {"hidden_size": 2, "num_attention_heads": 1, "num_hidden_layers": 0}
        super().__init__(transformers.LlamaConfig(vocab_size=COLUMNS, pad_token_id=0, **sizes))
        # Zipf rows, from flat to peaked.
        ranks = torch.rand(STEPS, BEAMS, 1, COLUMNS).argsort() + 1
        self.rows = 10 - torch.empty(STEPS, BEAMS, 1, 1).uniform_(1, 2.5) * ranks.log()
        self.logits = torch.empty(BEAMS, 1, COLUMNS)
        self.seconds: list[float] = []
        self.since: float | None = None

    def fresh_logits(self, step: int) -> torch.Tensor:
        return self.logits.copy_(self.rows[step % STEPS])  # just written, as a model's are

    def forward(self, input_ids: torch.Tensor, **_: Any) -> Any:
        return CausalLMOutputWithPast(logits=self.fresh_logits(input_ids.shape[1]))

    def _update_model_kwargs_for_generation(self, _: Any, kwargs: Any, **__: Any) -> Any:
        self.since = time.thread_time()
        return kwargs

    def prepare_inputs_for_generation(self, input_ids: torch.Tensor, **_: Any) -> Any:
        if input_ids.shape[1] > 1 and self.since is not None:
            self.seconds.append(time.thread_time() - self.since)
        return {"input_ids": input_ids}


def in_generate(model: StandIn, call: Any, settings: dict[str, Any]) -> float:
    model.seconds.clear()
    call(torch.tensor([[5]]), num_beams=BEAMS, max_new_tokens=STEPS, use_cache=False, **settings)
    return statistics.median(model.seconds)


def alone(model: StandIn, settings: dict[str, Any]) -> float:
    vocab = tokdraw.Vocab(COLUMNS, end_ids=[2])
    sampler = tokdraw.Sampler(vocab, num_beams=BEAMS, can="search_beams", **settings)
    beams, context, seconds = tokdraw.Beams(tokdraw.Sequence(sampler, [5])), tokdraw.Context(), []
    live = beams.live
    for step in range(1, STEPS):
        logits = model.fresh_logits(step)[: len(live), 0]
        start = time.thread_time()
        beams.step(context, logits)
        live = beams.live
        seconds.append(time.thread_time() - start)
    return statistics.median(seconds)


def keep_freed_memory() -> None:
    """Otherwise glibc returns torch's rows to the system, and page faults slow transformers."""
    trim_threshold, mmap_threshold = -1, -3
    for option, value in ((trim_threshold, 1 << 30), (mmap_threshold, 32 << 20)):
        ctypes.CDLL(None).mallopt(option, value)


def main() -> None:
    keep_freed_memory()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = StandIn()
    calls = [model.generate, functools.partial(tokdraw.transformers.generate, model)]
    stock = f"transformers {transformers.__version__}"
    print(f"| a step with {BEAMS} beams | {stock} | `Beams.step` | ratio | in `generate` | ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, settings in SETTINGS.items():
        rounds = [
            [*(in_generate(model, call, settings) for call in calls), alone(model, settings)]
            for _ in range(ROUNDS)
        ]
        theirs, ours, step = (1e6 * min(column) for column in zip(*rounds, strict=True))
        cells = [f"{each:,.0f} | {theirs / each:.1f}" for each in (step, ours)]
        print(f"| {name} | {theirs:,.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
