"""The environment names what is tested: TOKDRAW_BUILD, LLAMA and TOKDRAW_MODEL. `run` sets it."""

import os
import sqlite3  # noqa: F401 (loads conda's libstdc++ before a libllama can load an older one)
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[2] / "adapters/llama.cpp/bench"))


@pytest.fixture(scope="session")
def real_model():
    return Path(os.environ["TOKDRAW_MODEL"])


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """For tests that need many tokens. Its first 256 tokens are the bytes."""
    import quick_model

    return quick_model.write(tmp_path_factory.mktemp("models") / "toy.gguf", 1000)
