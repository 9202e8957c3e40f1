from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file

ROOT = Path(__file__).resolve().parents[2]

torch.set_num_threads(1)


@pytest.fixture(scope="session")
def rows():
    """Real GPT-2 logits, from peaked to flat."""
    return load_file(ROOT / "data" / "gpt2.safetensors")["logits"]


@pytest.fixture(scope="session")
def tokenizer():
    name = "openai-community/gpt2"
    return transformers.AutoTokenizer.from_pretrained(
        name, padding_side="left", pad_token="<|endoftext|>"
    )


@pytest.fixture(scope="session")
def gpt2():
    return transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")


@pytest.fixture
def batch(tokenizer):
    return tokenizer(["The capital of France is", "Once"], return_tensors="pt", padding=True)


@pytest.fixture
def small():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=24,
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.3,
        pad_token_id=0,
        eos_token_id=1,
        bos_token_id=2,
    )
    return transformers.LlamaForCausalLM(config).eval()


@pytest.fixture
def small_t5():
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=24, d_model=16, d_kv=8, d_ff=16, num_layers=1, decoder_start_token_id=0
    )
    return transformers.T5ForConditionalGeneration(config).eval()
