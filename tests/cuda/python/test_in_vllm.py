"""On a GPU with vLLM installed: its Triton sampler against slots, and its engine with the adapter.

`pytest -s` shows the timings. Nothing is downloaded: the model has random weights.
"""

import statistics

import pytest
import tokdraw
import torch
import transformers
from pretend import gpu_only

pytestmark = gpu_only
SIZE = 128_256
CUTS = [{"top_k": 50, "top_p": 0.9}, {"top_p": 0.9}]


@pytest.fixture(autouse=True)
def vllm():
    return pytest.importorskip("vllm", reason="vLLM is not installed")


def made_up_rows(count, size):
    """Shuffled Zipf rows, from flat to peaked."""
    generator = torch.manual_seed(1)
    ranks = torch.rand(count, size, generator=generator).argsort(1) + 1
    return -(1.1 + torch.rand(count, 1, generator=generator)) * ranks.log()


def triton_sampler(logits, cuts):
    """What Model Runner V2 runs for seeded requests. Returns the tokens and the cut rows."""
    from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p
    from vllm.v1.worker.gpu.sample.gumbel import gumbel_sample

    numbers = torch.arange(len(logits), device=logits.device)
    ones, slots = torch.ones_like(numbers, dtype=torch.float32), numbers.int()
    top_k, top_p = (ones * cuts["top_k"]).int() if "top_k" in cuts else None, ones * cuts["top_p"]

    def step():
        rows = logits.to(torch.float32, copy=True)
        rows = apply_top_k_top_p(rows, top_k, top_p, has_topp_only_rows=top_k is None)
        options = {"apply_temperature": False, "is_drafting": False}
        return gumbel_sample(rows, slots, ones, numbers, numbers, **options), rows

    return step


def slot_sampler(logits, cuts):
    vocab, count = tokdraw.Vocab(logits.shape[1]), len(logits)
    slots, sampler = tokdraw.CudaSlots(vocab, count, history=64), tokdraw.Sampler(vocab, **cuts)
    for slot in range(count):
        slots.admit(slot, tokdraw.Sequence(sampler, seed=slot))
    numbers = torch.arange(count, dtype=torch.int32, device=logits.device)
    tokens = torch.empty_like(numbers, dtype=torch.int64)

    def step():
        slots.step(logits, numbers, tokens)
        return tokens

    return step


def microseconds(step):
    """Device time with cold caches. Filling them also lets the host run ahead of the device."""
    filler, times = torch.empty(1 << 30, dtype=torch.uint8, device="cuda"), []
    for _ in range(30):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        filler.zero_()
        start.record()
        step()
        end.record()
        end.synchronize()
        times.append(1e3 * start.elapsed_time(end))
    return statistics.median(times)


@pytest.mark.parametrize("cuts", CUTS)
@pytest.mark.parametrize("batch", [1, 64, 256])
def test_against_the_triton_sampler(batch, cuts):
    logits = made_up_rows(batch, SIZE).to("cuda", torch.bfloat16)
    ours, theirs = slot_sampler(logits, cuts), triton_sampler(logits, cuts)
    # The two break ties at the cut differently, and bf16 has many.
    lowest = theirs()[1].nan_to_num(neginf=torch.inf).amin(1)
    assert (logits.gather(1, ours()[:, None])[:, 0] >= lowest).float().mean() >= 0.98
    own, other = microseconds(ours), microseconds(theirs)
    print(f"\n{cuts}, batch {batch}: slots {own:.0f} us, Triton {other:.0f} us, {other / own:.1f}x")


def test_the_engine_never_waits(vllm, tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_GPU_SYNC_CHECK", "error")
    monkeypatch.setenv("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # this process has used CUDA
    metadata = tmp_path / "site" / "tokdraw-0.dist-info"  # which a package that was copied lacks
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: tokdraw\nVersion: 0\n")
    plugin = "[vllm.general_plugins]\ntokdraw = tokdraw.vllm._plugin:install\n"
    (metadata / "entry_points.txt").write_text(plugin)
    monkeypatch.syspath_prepend(metadata.parent)
    shape = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4}
    config = transformers.LlamaConfig(num_hidden_layers=1, vocab_size=SIZE, **shape)
    config.architectures = ["LlamaForCausalLM"]
    config.save_pretrained(tmp_path)
    llm = vllm.LLM(
        str(tmp_path),
        load_format="dummy",
        skip_tokenizer_init=True,
        enforce_eager=True,
        max_model_len=256,
        max_num_seqs=16,
        gpu_memory_utilization=0.3,
        logits_processors=["tokdraw.vllm.v2:TokdrawProcessor"],
    )
    once = {"tokdraw": {"allowed_token_ids": list(range(10, 30)), "no_repeat_ngram_size": 1}}
    ours = [vllm.SamplingParams(max_tokens=count, extra_args=once) for count in (20, 25)]
    for batch in (ours, [*ours, vllm.SamplingParams(top_p=0.9, max_tokens=25)]):
        outputs = llm.generate([{"prompt_token_ids": [5]}] * len(batch), batch)
        for output, reason in zip(outputs, ("length", "error"), strict=False):
            assert sorted(output.outputs[0].token_ids) == list(range(10, 30))
            assert output.outputs[0].finish_reason == reason
