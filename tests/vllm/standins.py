"""Runs the vLLM of PyPI, a GPU build, on the CPU. Triton's interpreter runs its Triton kernels, and
torch stands in for the few C++ operators that a CPU build would have."""

import itertools
import os

os.environ.update(
    VLLM_TARGET_DEVICE="cpu",
    VLLM_CPU_OMP_THREADS_BIND="nobind",
    VLLM_NO_USAGE_STATS="1",
    VLLM_HOST_IP="127.0.0.1",
    VLLM_LOOPBACK_IP="127.0.0.1",
    VLLM_DP_MASTER_IP="127.0.0.1",
    GLOO_SOCKET_IFNAME="lo",
    CUDA_VISIBLE_DEVICES="",  # with which vLLM takes Triton though it has no driver
    TRITON_INTERPRET="1",
    TORCHDYNAMO_DISABLE="1",
)

import torch
import toy
import vllm
import vllm.v1.worker.cpu.shm  # vLLM's own stand-ins for streams and pinned memory
from vllm.utils.cpu_resource_utils import get_memory_affinity
from vllm.v1.attention.backends.cpu_attn import ops
from vllm.v1.sample.ops import topk_topp_sampler
from vllm.v1.worker import cpu_worker
from vllm.v1.worker.gpu.spec_decode.ngram.speculator import NgramGPUSpeculator


def gumbel_argmax(logits, seeds):
    return (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)


def draft_ones(speculator, input_batch, *_, **__):
    return speculator.drafts[: input_batch.num_reqs].fill_(1)


def cache_keys_and_values(key, value, key_cache, value_cache, slots, *_, **__):
    kept, size = slots >= 0, key_cache.shape[2]
    for new, cache in ((key, key_cache), (value, value_cache)):
        cache[slots[kept] // size, :, slots[kept] % size] = new[: len(slots)][kept]


def attend(query, key_cache, value_cache, output, query_start_loc, seq_lens, block_table, **rest):
    size, bounds = key_cache.shape[2], query_start_loc.tolist()
    for request, (start, end) in enumerate(itertools.pairwise(bounds)):
        past = torch.arange(int(seq_lens[request]))
        where = block_table[request, past // size], slice(None), past % size
        output[start:end] = torch.nn.functional.scaled_dot_product_attention(
            *(x.transpose(0, 1) for x in (query[start:end], key_cache[where], value_cache[where])),
            attn_mask=past <= past[len(past) - (end - start) :, None],
            scale=rest["scale"],
            enable_gqa=True,
        ).transpose(0, 1)


class Worker(cpu_worker.CPUWorker):
    """As --worker-cls, this brings the stand-ins to a process that vLLM starts."""


ops.cpu_attn_get_scheduler_metadata = lambda **_: None
ops.cpu_attn_reshape_and_cache = cache_keys_and_values
ops.cpu_attention_with_kv_cache = attend
for name in ("gelu_new", "silu_and_mul"):  # which a layer looks up, though it runs torch's
    setattr(torch.ops._C, name, None)
torch.ops._C.init_cpu_memory_env = lambda nodes: None
torch.ops._C.fused_gumbel_argmax = gumbel_argmax
torch.ops._C.greedy_argmax = lambda logits: logits.argmax(-1)

# Replicas share the machine's NUMA nodes, of which there may be only one.
cpu_worker.get_worker_memory_nodes = lambda assigned: get_memory_affinity()

# The interpreter fails on two kernels. vLLM has top-k in torch too, and any drafts will do.
topk_topp_sampler.HAS_TRITON = False
NgramGPUSpeculator.propose = draft_ones

vllm.ModelRegistry.register_model("Toy", toy.Toy)
