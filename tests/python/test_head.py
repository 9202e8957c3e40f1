"""tokdraw.Head, and head=True in transformers."""

import copy
import gc
import pickle
import threading

import numpy as np
import pytest
import tokdraw
import torch
import transformers
from test_docs import DOCS, run_examples
from test_whisper import NAME, RATE, SHORT, speak
from tokdraw.transformers import _head, enable, generate

pytestmark = pytest.mark.filterwarnings(
    "ignore:Using the model-agnostic", "ignore:rows that share one seed"
)

TOKENS, WIDTH = 2000, 256
PROMPT = torch.tensor([[5, 6, 7, 8]])
SAMPLING = {"do_sample": True, "seed": 3, "top_k": 20, "temperature": 0.7, "max_new_tokens": 8}


def sequence(**settings):
    return tokdraw.Sequence(tokdraw.Sampler(tokdraw.Vocab(TOKENS), **settings), [])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_head_draws_the_token_of_its_row(dtype):
    torch.manual_seed(0)
    wider = (torch.randn(TOKENS, WIDTH + 5) / 4).to(dtype)
    weights, bias, states = wider[:, :WIDTH], torch.randn(TOKENS).to(dtype), torch.randn(6, WIDTH)
    wanted = states.double() @ weights.double().T + bias.double()
    head, context = tokdraw.Head(weights, bias), tokdraw.Context()
    del wider, weights, bias  # the head keeps them alive
    gc.collect()
    assert (head.token_count, head.width) == (TOKENS, WIDTH)

    rows = np.array([head.logits(state) for state in states])
    np.testing.assert_allclose(rows, wanted, atol=1e-4)
    sequences = [sequence(seed=seed, top_k=40) for seed in range(6)]
    masks = [None, tokdraw.pack_mask(range(0, TOKENS, 2))] * 3
    drawn = context.sample(states, sequences, masks=masks, head=head)
    tokens = [result.token for result in context.sample(rows, sequences, masks=masks)]
    assert [result.token for result in drawn] == tokens
    if context.isa != "scalar":
        assert 0 < head.worked_out < TOKENS
    assert [context.next(states[0], sequences[0], head=head)] == sequences[0].output == tokens[:1]


def test_bad_input_is_refused_by_name():
    weights, context = torch.ones(TOKENS, WIDTH), tokdraw.Context()
    head = tokdraw.Head(weights)
    flags = np.ones(TOKENS, np.int32)
    for call, error, words in [
        (lambda: tokdraw.Head(weights[0]), tokdraw.BadInputError, "a row for each token"),
        (lambda: tokdraw.Head(weights.numpy()[::-1]), tokdraw.BadInputError, "in order"),
        (lambda: tokdraw.Head(weights.T), tokdraw.BadInputError, "contiguous"),
        (lambda: tokdraw.Head(weights, weights[0]), tokdraw.BadInputError, "row of 2000"),
        (lambda: tokdraw.Head(weights, torch.ones(TOKENS).half()), TypeError, "same dtype"),
        (lambda: tokdraw.Head(weights, context=1), TypeError, "a Context"),
        (lambda: head.logits(weights), tokdraw.BadInputError, "one row of 256"),
        (lambda: context.next(weights[0], sequence(), head=1), TypeError, "a Head"),
        (lambda: context.next([0.0] * 9, sequence(), head=head), tokdraw.BadInputError, "width"),
        (lambda: context.next(weights[0], sequence(), flags, head=head), ValueError, "2000 tokens"),
        (lambda: context.next(weights[0] * np.nan, sequence(), head=head), tokdraw.Error, "NaN"),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_the_manual():
    names = run_examples((DOCS / "head.md").read_text())
    assert names["token"] == names["output"][0, 4]


def tiny(kind, **options):
    torch.manual_seed(0)
    sizes = {"hidden_size": WIDTH, "intermediate_size": 16, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 2}
    ids = {"pad_token_id": 0, "eos_token_id": 1, "bos_token_id": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=TOKENS, initializer_range=0.2, **sizes, **heads, **ids, **options
    )
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def tiny_seq2seq(kind):
    torch.manual_seed(0)
    sizes = {"d_kv": 8, "d_ff": 16, "num_layers": 1}
    if kind == "bart":
        sizes = {"encoder_layers": 1, "decoder_layers": 1, "init_std": 0.2}
        sizes |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=TOKENS, d_model=WIDTH, decoder_start_token_id=0, **sizes
    )
    model = transformers.AutoModelForSeq2SeqLM.from_config(config).eval()
    if kind == "bart":
        model.final_logits_bias.normal_(std=3)
    return model


def worked_out(model):
    return _head._built[model.get_output_embeddings()].head.worked_out


def assert_same_with_a_head(model, *inputs, uses_it=True, **options):
    without = generate(model, *inputs, head=False, **options)
    before = worked_out(model)
    output = model.generate(*inputs, **options)
    assert torch.equal(getattr(output, "sequences", output), getattr(without, "sequences", without))
    assert (worked_out(model) > before) == uses_it
    return output


def test_gpt2_writes_the_same_text_from_few_logits(gpt2, tokenizer, batch):
    enable(gpt2, tokenizer, head=True)
    try:
        assert_same_with_a_head(gpt2, **batch, max_new_tokens=8, repetition_penalty=1.3)
        assert_same_with_a_head(gpt2, **batch, **SAMPLING, top_p=0.9, stop=["."])
        if tokdraw.Context().isa != "scalar":
            assert worked_out(gpt2) < 50257
        assert gpt2(**batch).logits.shape == (2, 5, 50257)
    finally:
        del gpt2.generate


def test_whisper_hears_the_same():
    model = transformers.WhisperForConditionalGeneration.from_pretrained(NAME)
    processor = transformers.AutoProcessor.from_pretrained(NAME)
    heard = processor(speak("Good morning to you"), sampling_rate=RATE, return_tensors="pt")
    enable(model, head=True)
    output = assert_same_with_a_head(model, **heard, **SHORT)
    assert "morning" in processor.decode(output[0])


@pytest.mark.parametrize("kind", ["llama", "phi", "t5", "bart"])  # phi and BART have a bias
def test_other_models_write_the_same(kind):
    model = tiny_seq2seq(kind) if kind in ("t5", "bart") else tiny(kind)
    if kind == "phi":
        torch.nn.init.normal_(model.lm_head.bias, std=3)
    enable(model, head=True)
    assert_same_with_a_head(model, PROMPT, **SAMPLING)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("gemma2", {}), ("cohere", {}), ("granite", {"logits_scaling": 1.01})],
)
def test_a_model_that_caps_or_scales_its_logits_is_refused(kind, options):
    model = tiny(kind, **options)
    with pytest.raises(tokdraw.BadInputError, match=f"{type(model).__name__}.*changes its logits"):
        enable(model, head=True)
    assert "generate" not in vars(model)
    assert model(PROMPT).logits.shape == (1, 4, TOKENS)


def test_it_is_what_a_model_does_that_counts():
    model = tiny("gemma2", final_logit_softcapping=None)
    enable(model, head=True)
    assert_same_with_a_head(model, PROMPT, **SAMPLING)
    model.lm_head.register_forward_hook(lambda layer, inputs, logits: logits + 0.01)
    with pytest.raises(tokdraw.BadInputError, match=r"Gemma2ForCausalLM.*changes its logits"):
        model.generate(PROMPT, **SAMPLING)
    model.lm_head = torch.nn.Sequential(model.lm_head)
    with pytest.raises(tokdraw.BadInputError, match="a Sequential, is not a plain Linear"):
        model.generate(PROMPT, **SAMPLING)


def test_bans_become_a_mask_and_what_needs_rows_gets_them():
    model = tiny("llama")
    enable(model, head=True)
    thirds = {"prefix_allowed_tokens_fn": lambda row, ids: list(range(0, TOKENS, 3))}
    evens = {"mask": lambda row, sequence: tokdraw.pack_mask(range(0, TOKENS - 99, 2))}
    assert not (assert_same_with_a_head(model, PROMPT, **SAMPLING, **thirds)[0, 4:] % 3).any()
    assert not (assert_same_with_a_head(model, PROMPT, **SAMPLING, **evens)[0, 4:] % 2).any()
    assert_same_with_a_head(model, PROMPT, **SAMPLING, **thirds, **evens, uses_it=False)

    flip = {"logits_processor": [lambda ids, scores: -scores]}
    assert_same_with_a_head(model, PROMPT, **SAMPLING, **flip, uses_it=False)
    assert_same_with_a_head(model, PROMPT.repeat(9, 1), **SAMPLING, uses_it=False)
    full = {"return_dict_in_generate": True, "output_logits": True}
    output = assert_same_with_a_head(model, PROMPT, **SAMPLING, **full, uses_it=False)
    torch.testing.assert_close(output.logits[0], model(PROMPT).logits[:, -1], atol=1e-3, rtol=0)


def test_a_batch_that_cannot_prune_goes_back_to_torch():
    model = tiny("llama")
    enable(model, head=True)
    assert_same_with_a_head(model, torch.cat([PROMPT, PROMPT + 1]), **SAMPLING, typical_p=0.9)
    assert worked_out(model) == 2 * TOKENS


def test_a_head_follows_new_weights_copies_and_pickles():
    model = tiny("llama")
    enable(model, head=True)
    first = assert_same_with_a_head(model, PROMPT, **SAMPLING)
    with torch.no_grad():
        model.lm_head.weight.neg_()
    assert not torch.equal(model.generate(PROMPT, **SAMPLING), first)
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        each.generate(PROMPT, **SAMPLING)
        assert_same_with_a_head(each, PROMPT, **SAMPLING)


def test_another_thread_gets_real_logits_meanwhile():
    model, seen = tiny("llama"), []
    wanted = model(PROMPT).logits
    enable(model, head=True)

    def look(row, sequence):
        other = threading.Thread(target=lambda: seen.append(model(PROMPT).logits))
        other.start()
        other.join()

    model.generate(PROMPT, max_new_tokens=1, mask=look)
    assert worked_out(model) > 0
    assert torch.equal(seen[0], wanted)
