"""The library's Gumbel watermark, before vLLM's own sampler, search for repeats and detectors."""

import pytest
import tokdraw
import torch
import transformers
from vllm.v1 import watermarking as theirs
from vllm.v1.worker.gpu.sample.watermark import repeated_context_mask

MODEL, KEY = "distilbert/distilgpt2", 2**64 - 59


def draw(context, sequence, row, markers, is_marked):
    """tokdraw's token, which on a marked step is one that vLLM would choose."""
    result = context.sample(row, sequence, logprobs=True)
    if is_marked:
        scores = torch.tensor(result.logprobs)[None]
        before = torch.tensor([sequence.output[-markers[0].context_width :]])
        assert result.token in [marker.sample(scores, before).token_ids for marker in markers]
    sequence.accept(result)
    return result.token


@pytest.mark.parametrize("alpha", [None, 0.1, 0.5])
def test_vllm_finds_it_in_a_real_models_text(alpha):
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    config, detector = {"key": KEY}, theirs.GumbelWatermarkDetector(KEY)
    markers = [theirs.GumbelWatermarker(KEY)]
    if alpha:
        config |= {"algorithm": "dual_key_gumbel", "alpha": alpha}
        detector = theirs.DualKeyGumbelWatermarkDetector(KEY, alpha=alpha)
        both = theirs.DualKeyGumbelWatermarker(KEY, alpha=alpha)
        markers = [both.draft_watermarker, both.target_watermarker]
    sampler = tokdraw.Sampler(tokdraw.Vocab(50257), watermark_config=config, min_p=0.02, seed=1)
    new, cache, seen = [464, 1468, 46371], transformers.DynamicCache(), set()
    context, sequence = tokdraw.Context(), tokdraw.Sequence(sampler, new)
    for step in range(64):
        with torch.no_grad():
            row = model(torch.tensor([new]), past_key_values=cache).logits[0, -1]
        before = tuple(sequence.output[-4:])
        new = [draw(context, sequence, row, markers, step >= 4 and before not in seen)]
        seen.add(before)

    output = sequence.output
    for text, is_marked in (output, True), (output * 2, True), (output[::-1], False):
        found, ours = detector.detect(text), sampler.detect(text)
        assert found.is_watermarked == is_marked
        assert ours == pytest.approx((found.score, found.p_value, found.num_scored_tokens), 1e-6, 0)


@pytest.mark.parametrize("width", [1, 2, 5])
@pytest.mark.parametrize("reach", [3, None])
@pytest.mark.parametrize("scope", ["none", "single_turn", "all"])
def test_the_same_steps_go_unmarked(scope, reach, width):
    config = {"key": 7, "context_width": width, "deduplicate_contexts": scope}
    config["deduplicate_contexts_max_history"] = reach
    torch.manual_seed(width)
    history, row, vocab = torch.randint(2, (60,)), torch.zeros(5000), tokdraw.Vocab(5000)
    marked, plain = (
        tokdraw.Sequence(tokdraw.Sampler(vocab, seed=1, watermark_config=each), history[:20])
        for each in (config, None)
    )
    context, marker = tokdraw.Context(), theirs.GumbelWatermarker(7, width)
    for end in range(20, 60):
        before = history[None, end - width : end]
        places = history[None], *torch.tensor([[0], [20], [end]])
        is_used = repeated_context_mask(*places, before, reach, include_prompt=scope == "all")
        if end - 20 < width or (scope != "none" and is_used):
            wanted = context.sample(row, plain).token
        else:
            wanted = marker.sample(row[None], before).token_ids.item()
        assert context.sample(row, marked).token == wanted
        marked.accept(int(history[end]))
        plain.accept(int(history[end]))
