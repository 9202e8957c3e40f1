"""The adapters draw the same tokens from device logits, and leave them on the device."""

import copy
from types import SimpleNamespace

import pytest
import tokdraw
import torch
import transformers
from pretend import REAL_GPU, CudaTensor, cuda, gpu_only, shim, shim_only
from tokdraw._torch import Drawer
from tokdraw.transformers import generate
from tokdraw.vllm import _requests


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=200, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=1
    )
    return transformers.GPT2LMHeadModel(config).eval()


def generate_with(model, place):
    """The same logits, wherever `place` puts them."""
    return generate(
        model,
        torch.tensor([[5, 6, 7], [8, 9, 10]], device=model.device),
        logits_processor=[lambda _, scores: place(scores)],
        mask=lambda row, _: place(torch.full((4,), 0x7777, dtype=torch.int32)) if row else None,
        per_row=[{"max_tokens": 2}, {"max_tokens": 5}],
        seed=[3, 4],
        do_sample=True,
        typical_p=0.8,
        repetition_penalty=1.3,
        return_dict_in_generate=True,
        output_scores=True,
    )


def assert_same_generation(ours, theirs):
    assert ours.sequences.tolist() == theirs.sequences.tolist()
    assert [each.tolist() for each in ours.scores] == [each.tolist() for each in theirs.scores]


def keep_plain(tensor):
    return tensor.as_subclass(torch.Tensor)


@gpu_only
def test_transformers_on_a_gpu(model, monkeypatch):
    model = copy.deepcopy(model).cuda()
    on_device = generate_with(model, cuda)
    monkeypatch.setattr(Drawer, "_draw_on_cuda", lambda self, _, *rest: self._draw_on_host(*rest))
    assert_same_generation(on_device, generate_with(model, cuda))


@shim_only
def test_transformers(model, current_stream):
    expected = generate_with(model, keep_plain)
    assert_same_generation(generate_with(model, cuda), expected)
    assert shim.last_launch_stream == current_stream.cuda_stream
    assert CudaTensor.copies_to_host == 0


@shim_only
def test_an_unusable_device_gives_one_warning_and_the_same_tokens(model, monkeypatch):
    expected = generate_with(model, keep_plain)
    monkeypatch.setattr(shim, "flush_to_zero", True)
    monkeypatch.setattr(tokdraw._cuda._per_thread, "contexts", {})
    with pytest.warns(UserWarning, match="copy logits to the host.*does not match") as warned:
        assert_same_generation(generate_with(model, cuda), expected)
    assert sum("tokdraw" in str(each.message) for each in warned) == 1
    assert CudaTensor.copies_to_host > 0


def test_a_build_without_cuda_warns_that_it_copies(logits, monkeypatch):
    monkeypatch.setattr(tokdraw._cuda, "BUILT", False)
    monkeypatch.setattr(tokdraw._cuda._per_thread, "contexts", {})
    sequences = [tokdraw.Sequence(tokdraw.Sampler(tokdraw.Vocab(1000), seed=1))]
    with pytest.warns(UserWarning, match="copy logits to the host.*built without CUDA"):
        [result] = Drawer().draw(cuda(logits), [2], sequences)
    assert result.token == tokdraw.sample(logits[2], seed=1)


def decide_as_vllm(logits):
    """The legacy runner, and the requests that no slot can hold, end in Engine.decide."""
    config = SimpleNamespace(
        model_config=SimpleNamespace(seed=0), parallel_config=SimpleNamespace(data_parallel_rank=0)
    )
    params = SimpleNamespace(
        extra_args={"tokdraw": {"top_a": 0.01, "dry_multiplier": 1}},
        seed=None,
        eos_token_id=7,
        stop_token_ids=[],
        ignore_eos=False,
        max_tokens=9,
    )
    engine = _requests.Engine(config, {})
    engine.decide(logits, {row: engine.start(params, [1, 2]) for row in (3, 0, 2)})
    return logits


def test_vllm(logits, monkeypatch, current_stream):
    monkeypatch.setattr(_requests, "_load_vocab", lambda _: tokdraw.Vocab(1000, end_ids=[7]))
    logits[2, 0] = torch.nan
    decided = decide_as_vllm(cuda(logits.clone()))
    assert decided.tolist() == decide_as_vllm(logits).tolist()
    assert decided.isfinite().sum(dim=1).tolist() == [1, 1000, 1, 1] and decided[2, 7] == 0
    assert REAL_GPU or shim.last_launch_stream == current_stream.cuda_stream
    assert CudaTensor.copies_to_host == 0


@pytest.mark.filterwarnings("ignore:tokdraw will copy logits")
@pytest.mark.parametrize(
    "settings", [{"watermark_config": {"key": 7}}, {"bad_words": ["1"]}, {"top_p_decay": 0.1}]
)
def test_every_rule_holds_on_device_logits(logits, settings):
    vocab = tokdraw.Vocab([str(token) for token in range(1000)])
    sampler = tokdraw.Sampler(vocab, temperature=3, top_p=0.99, **settings)
    sequences = [tokdraw.Sequence(sampler, seed=seed) for seed in range(4)]
    for sequence in sequences:
        for token in (2, 3, 4, 5):
            sequence.accept(token)
    ours, cpus = (Drawer().draw(rows, [3, 2, 1, 0], sequences) for rows in (cuda(logits), logits))
    assert [each.token for each in ours] == [each.token for each in cpus]
