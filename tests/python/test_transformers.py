"""tokdraw.transformers: on GPT-2 where the text matters, else on small random models."""

import copy
import inspect
import pickle

import pytest
import tokdraw
import torch
import transformers
from tokdraw.transformers import enable, generate

pytestmark = pytest.mark.filterwarnings(
    "error::tokdraw.SettingsWarning", "ignore:Using the model-agnostic"
)

PROMPTS = ["The capital of France is", "Once"]
FULL = {"return_dict_in_generate": True, "output_logits": True}
PAD, EOS = 0, 1
PADDED = torch.tensor([[5, 6, 7, 8], [PAD, PAD, 9, 5]])


def test_greedy_equals_stock_greedy(gpt2, batch):
    assert torch.equal(
        generate(gpt2, **batch, max_new_tokens=12), gpt2.generate(**batch, max_new_tokens=12)
    )


def test_a_seeded_row_draws_the_same_alone_and_in_a_batch(gpt2, tokenizer, batch):
    shared = {"do_sample": True, "repetition_penalty": 1.3, "dry_multiplier": 0.8}
    per_row = [{"typical_p": 0.9}, {"mirostat": 2}]
    output = generate(
        gpt2, **batch, **shared, **FULL, per_row=per_row, seed=[1, 2], max_new_tokens=10
    )
    for row, prompt in enumerate(PROMPTS):
        sampler = tokdraw.Sampler(tokdraw.Vocab(50257), **shared, **per_row[row], seed=row + 1)
        alone, context = tokdraw.Sequence(sampler, tokenizer.encode(prompt)), tokdraw.Context()
        tokens = [context.next(step[row], alone) for step in output.logits]
        assert output.sequences[row, -10:].tolist() == tokens
        assert tokens != [int(step[row].argmax()) for step in output.logits]

    ids = tokenizer(PROMPTS[1], return_tensors="pt")
    single = generate(gpt2, **ids, **shared, **per_row[1], seed=2, max_new_tokens=10)
    assert single[0, -10:].tolist() == tokens


def test_stop_rules_and_streamed_text(gpt2, tokenizer, batch):
    deltas = [[], []]
    output = generate(
        gpt2,
        **batch,
        tokenizer=tokenizer,
        per_row=[{"stop": "ital of"}, {"choices": [" upon a time", " 你好"]}],
        on_text=lambda row, delta: deltas[row].append(delta),
        return_dict_in_generate=True,
    )
    first, second = output.tokdraw
    assert (first.text, first.stop_reason, deltas[0]) == (" the cap", "ital of", [" the", " cap"])
    assert "".join(deltas[1]) == second.text
    assert second.text in (" upon a time", " 你好")
    for row, sequence in zip(output.sequences[:, 5:].tolist(), output.tokdraw, strict=True):
        assert row == sequence.output + [50256] * (len(row) - len(sequence.output))


def test_enable_serves_pipelines_and_streamers(gpt2, tokenizer):
    enable(gpt2)
    enable(gpt2, tokenizer)
    try:
        streamer = transformers.TextIteratorStreamer(tokenizer, skip_prompt=True)
        pipeline = transformers.pipeline("text-generation", gpt2, tokenizer=tokenizer)
        assert pipeline.generation_config.top_k == 50  # as the docs warn
        [reply] = pipeline("Once", choices=[" in a while"], streamer=streamer)
    finally:
        del gpt2.generate
    assert reply["generated_text"] == "Once in a while"
    assert "".join(streamer) == " in a while"
    assert gpt2.generate.__func__ is type(gpt2).generate


def test_the_models_config_is_used_once_and_can_be_overridden(small):
    small.generation_config.update(do_sample=True, top_k=3, repetition_penalty=1.5)
    before = copy.deepcopy(small.generation_config)

    def check_first_step(expected, **options):
        output = generate(small, PADDED, **options, **FULL, output_scores=True, max_new_tokens=1)
        sequence = tokdraw.Sequence(tokdraw.Sampler(tokdraw.Vocab(24), **expected), [9, 5])
        result = tokdraw.Context().sample(output.logits[0][1], sequence, logprobs=True)
        assert output.scores[0][1].tolist() == result.logprobs.tolist()

    check_first_step({"top_k": 3, "repetition_penalty": 1.5})
    check_first_step({"repetition_penalty": 1.5}, top_k=None)
    check_first_step({"top_k": 5, "rep_pen": 2}, preset={"top_k": 5, "rep_pen": 3}, rep_pen=2)
    check_first_step({"top_k": 2}, rep_pen=1, top_k=7, per_row=[{}, {"top_k": 2}])
    assert small.generation_config == before


def test_padding_is_not_history(small):
    for options in ({}, {"attention_mask": (PADDED != PAD).long()}):
        output = generate(small, PADDED, **options, **FULL, max_new_tokens=1)
        assert [sequence.prompt for sequence in output.tokdraw] == [[5, 6, 7, 8], [9, 5]]


def test_rows_have_their_own_lengths_and_ends(small):
    per_row = [{"max_tokens": 25, "ignore_eos": True}, {"min_tokens": 2}]
    output = generate(small, PADDED, per_row=per_row, logit_bias={EOS: 99})[:, 4:].tolist()
    assert output[0] == [EOS] * 25
    assert output[1][2:] == [EOS] + [PAD] * 22


def test_torchs_seed_decides_when_there_is_no_other(small):
    def run(seed):
        torch.manual_seed(seed)
        return generate(small, PADDED[[0, 0]], do_sample=True, ban_eos=True).tolist()

    assert run(1) == run(1) != run(2)
    assert run(1)[0] != run(1)[1]


def test_several_choices(small):
    options = {"do_sample": True, "seed": [4, 4], "ban_eos": True}
    output = generate(small, PADDED, num_return_sequences=3, **options)
    assert len({tuple(row) for row in output.tolist()}) == 6
    assert torch.equal(output[2::3], generate(small, PADDED, choice_index=2, **options))


def test_the_callers_hooks_still_run(small):
    def favour_three(ids, scores):
        return scores.index_fill(1, torch.tensor([3]), 99)

    def end_first_row(ids, scores, **_):
        return torch.tensor([ids.shape[1] >= 6, False])

    hooks = {"logits_processor": [favour_three], "stopping_criteria": [end_first_row]}
    output = generate(small, PADDED, **hooks, **FULL, max_new_tokens=4)
    assert output.sequences[:, 4:].tolist() == [[3, 3, PAD, PAD], [3, 3, 3, 3]]
    assert [sequence.finish_reason for sequence in output.tokdraw] == ["caller", "length"]
    assert generate(small, PADDED, max_time=0, **FULL).tokdraw[0].finish_reason == "caller"


def test_masks(small):
    def count_up(row, sequence):
        return tokdraw.pack_mask([10 * row + 3 + len(sequence.output)])

    output = generate(small, PADDED, mask=count_up, max_new_tokens=3)
    assert output[:, 4:].tolist() == [[3, 4, 5], [13, 14, 15]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_p": 7, "do_sample": True}, "top_p"),
        ({"top_pp": 0.5}, "top_pp; did you mean top_p\\?"),
        ({"dry_multipler": 1}, "did you mean dry_multiplier"),
        ({"num_beam": 2}, "did you mean num_beams"),
        ({"tfs_z": 0.5}, "min_p does its job"),
        ({"nothing_like_it": 1}, "nothing_like_it"),
        ({"per_row": [{}, {"top_pp": 0.5}]}, "top_pp"),
        ({"per_row": [{}]}, "per_row"),
        ({"max_length": 4}, "max_length"),
        ({"per_row": [{"max_length": 4}, {}]}, "no room"),
        ({"max_new_tokens": 0}, "max_new_tokens"),
        ({"stop": "x"}, "tokenizer"),
        ({"on_text": print}, "tokenizer"),
    ],
)
def test_refusals(small, options, message):
    with pytest.raises(ValueError, match=message):
        generate(small, PADDED, **options)


def test_a_seed_keeps_its_released_tokens(gpt2, batch):
    options = {"do_sample": True, "top_p": 0.9, "rep_pen": 1.2, "max_new_tokens": 4}
    with pytest.warns(tokdraw.SettingsWarning, match=r"share their noise.*tokdraw.seeds\(7\)"):
        output = generate(gpt2, **batch, **options | {"max_new_tokens": 6}, seed=7)
    assert output[:, 5:].tolist() == [
        [635, 1871, 262, 1353, 838, 287],
        [286, 1853, 11, 262, 7394, 5937],
    ]
    torch.manual_seed(7)
    output = generate(gpt2, **batch, **options, num_return_sequences=2)
    assert output[:, 5:].tolist() == [
        [262, 4385, 11293, 11],
        [257, 11574, 10784, 3641],
        [503, 286, 7356, 11],
        [546, 530, 614, 706],
    ]
    generate(gpt2, **batch, **options, seed=7)  # the rows' positions never meet, so no warning


@pytest.fixture
def pipeline(gpt2, tokenizer):
    enable(gpt2, tokenizer)
    yield transformers.pipeline("text-generation", gpt2, tokenizer=tokenizer)
    del gpt2.generate


def test_seeds_make_a_pipelines_rows_independent(pipeline):
    def run(batch_size):
        options = {"seed": tokdraw.seeds(1), "temperature": 1.5, "max_new_tokens": 4}
        replies = pipeline(["Once"] * 5, batch_size=batch_size, **options)
        return [reply["generated_text"] for [reply] in replies]

    texts = run(2)
    assert len(set(texts)) == 5 and run(1) == texts


def test_a_greedy_pipeline_warns_only_of_what_the_user_set(pipeline):
    [reply] = pipeline("Once upon a", do_sample=False, max_new_tokens=1)
    assert reply["generated_text"] == "Once upon a time"
    assert pipeline("Once upon a", temperature=0, max_new_tokens=1) == [reply]
    with pytest.warns(tokdraw.SettingsWarning, match="top_p") as caught:
        pipeline("Once", do_sample=False, top_p=0.5, max_new_tokens=1)
    assert not any("top_k" in str(each.message) for each in caught)


def test_top_logprobs_are_in_the_output(small, pipeline):
    output = generate(small, PADDED, **FULL, top_logprobs=2, per_row=[{"max_tokens": 1}, {}])
    best = output.logits[1][1].log_softmax(-1).topk(2)
    assert output.top_tokens[:, 1].tolist() == [[-1, -1], best.indices.tolist()]
    torch.testing.assert_close(output.top_logprobs[1, 1], best.values)
    assert output.token_logprobs[:, 1].tolist() == [0, output.top_logprobs[1, 1, 0]]
    options = {"do_sample": False, "max_new_tokens": 1, "return_dict_in_generate": True}
    [reply] = pipeline("Once upon a", top_logprobs=1, **options)
    assert reply["top_tokens"] == [[pipeline.tokenizer.encode(" time")]]
    with pytest.warns(tokdraw.SettingsWarning, match="top_logprobs needs return_dict_in_generate"):
        generate(small, PADDED, top_logprobs=2)


def test_an_enabled_model_has_help_and_can_be_copied(small):
    signature = inspect.signature(small.generate)
    enable(small)
    assert "per_row" in small.generate.__doc__ and "streamer" in small.generate.__doc__
    assert inspect.signature(small.generate) == signature
    for copied in (copy.deepcopy(small), pickle.loads(pickle.dumps(small))):
        assert copied.generate.stock.__self__ is copied
        assert copied.generate(PADDED, allowed_token_ids=[3], max_tokens=1)[0, -1] == 3


def test_a_model_that_wraps_another(small):
    class Wrapper:  # as PEFT's are
        generation_config = small.generation_config

        def generate(self, *positional, **keywords):
            return small.generate(*positional, **keywords)

    for _ in ("the outer one enabled", "both"):
        assert generate(Wrapper(), PADDED, allowed_token_ids=[3], max_tokens=1)[0, -1] == 3
        enable(small)


def test_flan_t5_answers_under_choices_as_it_does_without():
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained("google/flan-t5-small")
    claims = ["fire cold", "ice cold", "the sun hot", "snow black", "water dry"]
    questions = [f"Answer yes or no. Is {claim}?" for claim in claims]
    questions.append("Tom has a dog. Answer yes or no. Does Tom have a dog?")
    inputs = tokenizer(questions, return_tensors="pt", padding=True)
    free = tokenizer.batch_decode(model.generate(**inputs), skip_special_tokens=True)
    assert set(free) == {"yes", "no"}
    enable(model, tokenizer)
    for options in ({}, {"choices": ["yes", "no"]}, {"choices": [" yes", " no"]}):
        output = model.generate(**inputs, **options, return_dict_in_generate=True)
        assert tokenizer.batch_decode(output.sequences, skip_special_tokens=True) == free
        assert [sequence.text for sequence in output.tokdraw] == free


def test_a_chat_reply_is_a_fresh_text(small):
    tokenizer = transformers.AutoTokenizer.from_pretrained("google/flan-t5-small")
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}</s>{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    small.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    only_no = {"allowed_token_ids": tokenizer.encode("no")[:1], "max_tokens": 2}

    def text(ids, **options):
        output = generate(small, ids, tokenizer=tokenizer, **only_no, **options, **FULL)
        return output.tokdraw[0].text

    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hi"}], add_generation_prompt=True, return_tensors="pt"
    )["input_ids"]
    assert text(chat) == "no no"
    assert text(chat, fresh_text=False) == text(chat[:, :2]) == " no no"


def test_the_output_pickles_and_copies(gpt2, tokenizer, batch):
    output = generate(gpt2, **batch, tokenizer=tokenizer, top_logprobs=1, max_tokens=2, **FULL)
    for copied in (copy.copy(output), copy.deepcopy(output), pickle.loads(pickle.dumps(output))):
        assert torch.equal(copied.top_tokens, output.top_tokens)
        assert [each.text for each in copied.tokdraw] == [each.text for each in output.tokdraw]
