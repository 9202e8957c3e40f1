"""A tiny model with random weights, for tests that need many tokens or odd models.

Its tokens are the 256 bytes, some pairs of characters, and SPECIALS. Its logits depend on the whole
context, as a real model's do. It never picks a special token unless it is pushed to.
"""

import gguf
import numpy as np
from convert import finish

WIDTH, HIDDEN, HEADS, LAYERS, CONTEXT = 64, 96, 2, 2, 4096
KERNEL, STATE, RANK = 4, 16, 4  # of the recurrent kind
SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<pre>", "<suf>", "<mid>", "<nan>"]
LETTERS = "etaoinshr"
PAIRS = [a + b for a in LETTERS for b in LETTERS] + ["()", "))", ")\n", "\n\n", "\n ", "  "]
TOKENS = [bytes([byte]) for byte in range(256)] + [text.encode() for text in PAIRS + SPECIALS]
ID = {token.decode("latin-1"): index for index, token in enumerate(TOKENS)}
CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"


def spell(token):
    """GPT-2's spelling, which moves the bytes that do not print to code points from 256 up."""
    hidden = [byte for byte in range(256) if byte <= 32 or 127 <= byte <= 160 or byte == 173]
    return "".join(chr(256 + hidden.index(byte) if byte in hidden else byte) for byte in token)


def add_sentencepiece(writer):
    """The same ids, but " e" stands for the pair "ee" and so on, and <mid> is the unknown token."""
    plain = [token.decode() if token.isascii() else "\n" for token in TOKENS]
    plain = [f" {text[0]}" if text in PAIRS[:81:10] else text for text in plain]
    names = [text.replace(" ", "▁") for text in plain]
    kinds = [
        gguf.TokenType.CONTROL if name in SPECIALS else gguf.TokenType.NORMAL for name in names
    ]
    for byte in range(256):
        if not plain[byte].isprintable():
            names[byte], kinds[byte] = f"<0x{byte:02X}>", gguf.TokenType.BYTE
    kinds[ID["<mid>"]] = gguf.TokenType.UNKNOWN
    writer.add_tokenizer_model("llama")
    writer.add_token_list(names)
    writer.add_token_types(kinds)
    writer.add_token_scores([0.0] * len(names))
    writer.add_unk_token_id(ID["<mid>"])
    writer.add_add_bos_token(True)


def add_byte_pairs(writer):
    ordinary = len(TOKENS) - len(SPECIALS)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([spell(token) for token in TOKENS])
    writer.add_token_types(
        [gguf.TokenType.NORMAL] * ordinary + [gguf.TokenType.CONTROL] * len(SPECIALS)
    )
    writer.add_token_merges([" ".join(spell(pair.encode())) for pair in PAIRS])
    writer.add_add_bos_token(False)


def add_tokenizer(writer, infill, template, sentencepiece):
    (add_sentencepiece if sentencepiece else add_byte_pairs)(writer)
    writer.add_bos_token_id(ID["<|endoftext|>"])
    writer.add_eos_token_id(ID["<|im_end|>"])
    if template:
        writer.add_chat_template(template)
    for part in ["pre", "suf", "mid"] if infill else []:
        writer.add_uint32(f"tokenizer.ggml.fim_{part}_token_id", ID[f"<{part}>"])


def matrix(random, rows, columns, scale=1):
    return (random.standard_normal((rows, columns)) * scale / columns**0.5).astype(np.float32)


def into_stream(random, columns):
    """Leaves dimension 0 constant, so that its column of the output acts as a bias."""
    weights = matrix(random, WIDTH, columns)
    weights[0] = 0
    return weights


def llama_block(random):
    block = {name: matrix(random, WIDTH, WIDTH) for name in ["attn_q", "attn_k", "attn_v"]}
    block |= {name: matrix(random, HIDDEN, WIDTH) for name in ["ffn_gate", "ffn_up"]}
    block |= {name: np.ones(WIDTH, "f4") for name in ["attn_norm", "ffn_norm"]}
    block |= {"attn_output": into_stream(random, WIDTH), "ffn_down": into_stream(random, HIDDEN)}
    return {f"{name}.weight": values for name, values in block.items()}


def mamba_block(random):
    inner = 2 * WIDTH
    return {
        "attn_norm.weight": np.ones(WIDTH, "f4"),
        "ssm_in.weight": matrix(random, 2 * inner, WIDTH),
        "ssm_conv1d.weight": matrix(random, inner, KERNEL),
        "ssm_conv1d.bias": np.zeros(inner, "f4"),
        "ssm_x.weight": matrix(random, RANK + 2 * STATE, inner),
        "ssm_dt.weight": matrix(random, inner, RANK),
        "ssm_dt.bias": np.zeros(inner, "f4"),
        "ssm_a": np.full((inner, STATE), -0.2, "f4"),
        "ssm_d": np.ones(inner, "f4"),
        "ssm_out.weight": into_stream(random, inner),
    }


def add_weights(writer, make_block):
    random = np.random.default_rng(1)
    embedding = matrix(random, len(TOKENS), WIDTH, WIDTH**0.5)
    embedding[:, 0] = 4
    embedding[ID["<nan>"]] = np.nan
    output = matrix(random, len(TOKENS), WIDTH, 2)
    output[:, 0] = [0 if token.isascii() and token >= b" " else -0.5 for token in TOKENS]
    output[-len(SPECIALS) :, 0] = -12
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", output)
    writer.add_tensor("output_norm.weight", np.ones(WIDTH, "f4"))
    for layer in range(LAYERS):
        for name, values in make_block(random).items():
            writer.add_tensor(f"blk.{layer}.{name}", values)


def write(path, infill=True, template=CHATML, sampling=None, recurrent=False, sentencepiece=False):
    writer = gguf.GGUFWriter(path, "mamba" if recurrent else "llama")
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(0 if recurrent else HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(0 if recurrent else HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    if recurrent:
        writer.add_ssm_conv_kernel(KERNEL)
        writer.add_ssm_inner_size(2 * WIDTH)
        writer.add_ssm_state_size(STATE)
        writer.add_ssm_time_step_rank(RANK)
    for key, value in (sampling or {}).items():
        writer.add_key_value(f"general.sampling.{key}", value, gguf.GGUFValueType.get_type(value))
    add_tokenizer(writer, infill, template, sentencepiece)
    add_weights(writer, mamba_block if recurrent else llama_block)
    finish(writer)
    return path
