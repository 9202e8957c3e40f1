"""Real models, and `vllm serve` with two ranks on loopback. Minutes: make test-vllm-serving"""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pretend
import tokdraw
import torch
from engines import asking, running
from transformers import AutoModelForCausalLM, AutoTokenizer

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, LENGTH = "Once upon a time", 12
SETTINGS = [{"typical_p": 0.9, "dry_multiplier": 0.8, "xtc_probability": 0.5}, {"mirostat": 2}]
OPTIONS = """--host 127.0.0.1 --logits-processors tokdraw.vllm.v2:TokdrawProcessor
    --worker-cls standins.Worker --dtype float32 --enforce-eager --generation-config vllm
    --max-model-len 128 --max-num-seqs 4 --kv-cache-memory-bytes 67108864
    --gpu-memory-utilization 0.05 --api-server-count 1
    --compilation-config {"custom_ops":["none"]}"""


@contextlib.contextmanager
def serving(model, *options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", model, f"--port={port}"]
    own = {"VLLM_ENABLE_V1_MULTIPROCESSING": "1", "VLLM_USE_V2_MODEL_RUNNER": "1"}
    server = subprocess.Popen(
        [*command, *OPTIONS.split(), *options], env=os.environ | own, process_group=0
    )
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False
        ) as http:
            deadline = time.monotonic() + 900
            while not is_up(http):
                assert server.poll() is None and time.monotonic() < deadline, "it did not start"
                time.sleep(1)
            yield http
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(20)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def is_up(http):
    try:
        return http.get("/health").is_success
    except httpx.TransportError:
        return False


def complete(http, settings, headers=None, **own):
    body = {"prompt": PROMPT, "max_tokens": LENGTH, "return_token_ids": True} | own
    body["vllm_xargs"] = {"tokdraw": json.dumps(settings)}
    return http.post("/v1/completions", json=body, headers=headers)


def tokens_of(reply):
    return reply.raise_for_status().json()["choices"][0]["token_ids"]


@torch.no_grad()
def without_vllm(name, settings, seed):
    """transformers' model, and tokdraw's own loop."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    vocab = tokdraw.Vocab.from_tokenizer(tokenizer, size=model.config.vocab_size)
    sampler = tokdraw.Sampler(vocab, dialect="vllm", max_tokens=LENGTH, **settings)
    sequence = tokdraw.Sequence(sampler, tokenizer.encode(PROMPT), seed=seed)
    while sequence.finish_reason is None:
        row = model(torch.tensor([sequence.prompt + sequence.output])).logits[0, -1]
        tokdraw.Context().next(row, sequence)
    return sequence.output


def assert_seeded_tokens(http, name):
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda settings: complete(http, settings, seed=1), SETTINGS))
    for settings, reply in zip(SETTINGS, replies, strict=True):
        assert tokens_of(reply) == without_vllm(name, settings, 1)


def test_slots_with_async_scheduling_and_chunked_prefill():
    options = {"model": SMOLLM, "dtype": "float32", "enforce_eager": True, "max_model_len": 128}
    options |= {"kv_cache_memory_bytes": 1 << 26, "gpu_memory_utilization": 0.05}
    options |= {"max_num_seqs": 3, "max_num_batched_tokens": 3, "generation_config": "vllm"}
    options["compilation_config"] = {"custom_ops": ["none"]}  # torch's forms of the layers
    params = [asking(settings, seed=1, max_tokens=LENGTH) for settings in SETTINGS]
    with running("slots", options) as llm, pretend.no_waiting():
        outputs = llm.generate([PROMPT] * len(params), params, use_tqdm=False)
    for settings, output in zip(SETTINGS, outputs, strict=True):
        assert list(output.outputs[0].token_ids) == without_vllm(SMOLLM, settings, 1)


def test_tensor_parallel():
    name = "distilbert/distilgpt2"  # SmolLM2's 9 heads do not divide
    with serving(name, "--tensor-parallel-size=2") as http:
        # Each rank feeds its own draw to its half of the model, so if they picked different seeds,
        # the tokens would be those of no seed.
        seed = random.Random("0 0").getrandbits(63)
        assert tokens_of(complete(http, SETTINGS[0])) == without_vllm(name, SETTINGS[0], seed)
        assert_seeded_tokens(http, name)


def test_data_parallel_and_what_a_client_sees():
    with serving(SMOLLM, "--data-parallel-size=2", "--data-parallel-address=127.0.0.1") as http:
        first, second = (complete(http, {}, {"X-data-parallel-rank": rank}) for rank in "01")
        assert tokens_of(first) != tokens_of(second)
        assert_seeded_tokens(http, SMOLLM)

        chat = {"messages": [{"role": "user", "content": "Is ice cold?"}], "ignore_eos": True}
        chat["vllm_xargs"] = {"tokdraw": json.dumps({"choices": ["Yes", "No"]})}
        [choice] = http.post("/v1/chat/completions", json=chat).json()["choices"]
        assert choice["message"]["content"] in ("Yes", "No") and choice["finish_reason"] == "stop"

        refused = complete(http, {"suppress_tokens": [1 << 20]})
        assert refused.status_code == 400 and "suppress_tokens" in refused.text
        failing = {"allowed_token_ids": [100], "no_repeat_ngram_size": 1}
        assert complete(http, failing).status_code == 500
        assert '"error"' in complete(http, failing, stream=True).text
        assert len(tokens_of(complete(http, {}, ignore_eos=True))) == LENGTH
