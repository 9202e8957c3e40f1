"""The processor, called as TensorRT-LLM's PyTorch back end calls it. TensorRT-LLM is not here."""

import inspect
import pickle

import pytest
import tokdraw
import torch
from pretend import cuda
from tokdraw.tensorrt_llm import TokdrawProcessor
from transformers import TypicalLogitsWarper


def call(processor, rows):
    assert len(inspect.signature(processor).parameters) == 5
    pickle.loads(pickle.dumps(processor))(7, rows.view(len(rows), 1, -1), [[1]], None, None)


@pytest.mark.parametrize("place", [torch.clone, lambda tensor: cuda(tensor.clone())])
def test_beams_get_typical_p_in_place(logits, place):
    batch = place(torch.cat([logits, logits[:, :8]], dim=1))  # padded, as for tensor parallelism
    call(TokdrawProcessor(typical_p=0.5), batch[1:3, :1000])
    expected = TypicalLogitsWarper(0.5)(None, logits[1:3]).log_softmax(-1)
    torch.testing.assert_close(torch.tensor(batch[1:3, :1000].tolist()), expected)
    assert batch[::3, :1000].tolist() == logits[::3].tolist()


def test_a_row_that_fails_is_logged_and_kept(logits, caplog):
    logits[0, 0] = torch.nan
    rows = cuda(logits[:2].clone())
    call(TokdrawProcessor(top_k=2), rows)
    assert rows.isfinite().sum(1).tolist() == [999, 2] and "NaN" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [{"dry_multiplier": 1}, {"xtc_probability": 1}, {"mirostat": 2}, {"seed": 1}, {"top_a": -1}],
)
def test_what_cannot_run_is_refused_by_name(settings):
    with pytest.raises(tokdraw.BadParameterError, match=next(iter(settings))):
        TokdrawProcessor(**settings)
