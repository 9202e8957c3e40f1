"""A model with random weights and one narrow layer, so quick that sampling counts. It writes noise.

Its logits are normal with a standard deviation of SPREAD. They depend on the context.
"""

import itertools
import string
from pathlib import Path

import gguf
import numpy as np
import numpy.typing as npt

WIDTH, HEADS, SPREAD = 32, 1, 5.0
SPECIALS = ["<|im_start|>", "<|im_end|>"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def token_texts(size: int) -> list[str]:
    """The 256 bytes as GPT-2 spells them, so a byte is its own id; then words; then SPECIALS."""
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    texts = [chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in range(256)]
    words = (
        "".join(letters)
        for length in itertools.count(2)
        for letters in itertools.product(string.ascii_lowercase, repeat=length)
    )
    return [*texts, *itertools.islice(words, size - len(texts) - len(SPECIALS)), *SPECIALS]


def write(path: Path, size: int) -> Path:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(1e-5)

    kinds = [gguf.TokenType.NORMAL] * (size - len(SPECIALS))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(token_texts(size))
    writer.add_token_types(kinds + [gguf.TokenType.CONTROL] * len(SPECIALS))
    writer.add_token_merges(["a a"])
    writer.add_bos_token_id(size - 2)
    writer.add_eos_token_id(size - 1)
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHATML)

    random = np.random.default_rng(1)

    def matrix(rows: int, scale: float = 1) -> npt.NDArray[np.float32]:
        return (random.standard_normal((rows, WIDTH)) * scale / WIDTH**0.5).astype(np.float32)

    output = matrix(size, SPREAD)
    output[-len(SPECIALS) :] = 0  # so that a reply all but never ends by itself
    output[128:256] = 0  # llama-server refuses its own reply if that is not UTF-8
    writer.add_tensor("token_embd.weight", matrix(size, WIDTH**0.5))
    writer.add_tensor("output.weight", output)
    for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, np.float32))
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        writer.add_tensor(f"blk.0.{name}.weight", matrix(WIDTH))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
