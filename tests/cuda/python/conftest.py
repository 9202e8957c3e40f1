import contextlib

import pretend
import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def current_stream(monkeypatch):
    if pretend.REAL_GPU:
        with torch.cuda.stream(torch.cuda.Stream()):  # on which a missed ordering shows
            yield torch.cuda.current_stream()
        return
    stream = pretend.Stream()
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device=None: stream)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    pretend.exported_for.clear()
    pretend.CudaTensor.copies_to_host = 0
    yield stream


@pytest.fixture
def logits():
    return 3 * torch.randn(4, 1000, generator=torch.Generator().manual_seed(1))
