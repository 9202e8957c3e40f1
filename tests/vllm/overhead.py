"""The host's time for one step of the V2 adapter, inside vLLM's sampler: make bench-vllm

The vocabulary is tiny, so that no draw counts. Slots run on the shim, whose kernel is left queued.
torch's operators run on the CPU; on a GPU each would cost the host a launch instead.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pretend
import pytest
import standins  # noqa: F401  (before vLLM)
import tokdraw
import torch
import toy
import vllm
from tokdraw.vllm.v2 import TokdrawProcessor
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, LogitsProcRequestState
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.states import RequestState

CPU, STEPS = torch.device("cpu"), 50


def prepare(config, batch):
    """A function that runs a step, as the model runner would."""
    states = RequestState(batch, 128, 128, 0, toy.SIZE, CPU)
    processor = TokdrawProcessor(config, LogitsProcRequestState.from_request_state(states))
    sampler = Sampler(config, batch, toy.SIZE, CPU, states, custom_logits_processors=[processor])
    settings = {"tokdraw": {"typical_p": 0.9}}
    params = vllm.SamplingParams(presence_penalty=0.5, max_tokens=100, extra_args=settings)
    for name in map(str, range(batch)):
        states.add_request(name, 1, [1], 0, 100)
        sampler.add_request(states.req_id_to_index[name], params)
    slots, logits = torch.arange(batch, dtype=torch.int32), torch.zeros(batch, toy.SIZE)
    on_host, fed, depths = slots.long().numpy(), torch.ones_like(slots), torch.zeros_like(slots)
    input_batch = SimpleNamespace(idx_mapping_np=on_host)

    def step(positions):
        if processor.device:
            sampler.sample(logits, slots, slots, on_host, positions, fed, depths, None)
            sampler.report(SimpleNamespace(num_nans=None), input_batch)
        else:
            context = LogitsContext(slots, slots, on_host, depths, fed, positions, None)
            processor.apply(logits, context)

    return step


def microseconds(step, batch):
    times = []
    for position in range(STEPS):
        positions, start = torch.full((batch,), position), time.perf_counter()
        step(positions)
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main():
    with tempfile.TemporaryDirectory() as folder:
        toy.save(Path(folder))
        config = vllm.EngineArgs(model=folder, max_model_len=128).create_engine_config()
        steps = {("on the host", batch): prepare(config, batch) for batch in (1, 256)}
        queue, patch = tokdraw.CudaSlots.step, pytest.MonkeyPatch()
        pretend.cpu_as_device(patch)
        patch.setattr(tokdraw.CudaSlots, "step", queue)
        steps |= {("in slots", batch): prepare(config, batch) for batch in (1, 256)}
    for (path, batch), step in steps.items():
        print(f"{path:11} batch {batch:3}: {microseconds(step, batch):5.0f} us", flush=True)
    os._exit(0)  # without running the queued kernels


if __name__ == "__main__":
    main()
