"""Speculative decoding in a running engine, whose drafter always guesses token 1."""

import pytest
import toy
from engines import asking, finish, no_waiting, outputs_of, running
from vllm import SamplingParams
from vllm.v1.worker.gpu.spec_decode import rejection_sampler


@pytest.mark.parametrize("kind", ["host", "slots"])
def test_drafts_save_steps_and_change_no_token(kind, engine_options, monkeypatch):
    drafter = {"method": "ngram_gpu", "num_speculative_tokens": 3}
    settings = {"mirostat": 2, "allowed_token_ids": [1, 2]}
    expected = toy.alone([1, 2], 14, seed=1, **settings)
    ours = asking(settings, seed=1, max_tokens=14)
    with running(kind, engine_options, speculative_config=drafter) as llm:
        stock = SamplingParams(temperature=0, max_tokens=6)
        failing = asking({"no_repeat_ngram_size": 1, "allowed_token_ids": [1, 3]})
        outputs = outputs_of(llm, [[1, 2], [3], [2]], [ours, stock, failing])
        assert list(outputs[0].token_ids) == expected
        assert list(outputs[1].token_ids) == toy.alone([3], 6, temperature=0)
        assert (sorted(outputs[2].token_ids), outputs[2].finish_reason) == ([1, 3], "error")

        if kind == "slots":
            monkeypatch.delattr(rejection_sampler, "rejection_sample")
        with no_waiting(llm):
            llm.llm_engine.add_request("r", {"prompt_token_ids": [1, 2]}, ours)
            steps = finish(llm.llm_engine)
        assert list(steps[-1].outputs[0].token_ids) == expected and len(steps) < 14
