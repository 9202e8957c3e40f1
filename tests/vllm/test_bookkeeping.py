"""Seeded churn through vLLM's own batch structures, with moves that the toy engine never makes."""

import copy
import random
from dataclasses import dataclass, field
from types import SimpleNamespace

import pretend
import pytest
import torch
import toy
from tokdraw.vllm._requests import Engine
from tokdraw.vllm._settings import STAGES
from vllm import SamplingParams
from vllm.v1.worker.gpu.sample.logits_processor import LogitsContext, LogitsProcRequestState
from vllm.v1.worker.gpu.states import RequestState

SLOTS, CPU = 5, torch.device("cpu")


@dataclass
class Job:
    name: str
    prompt: list
    params: SamplingParams
    expected: list
    is_adaptive: bool
    output: list = field(default_factory=list)
    computed: int = 0

    @property
    def tokens(self):
        return self.prompt + self.output


def make_jobs(rng, count):
    jobs = []
    for index in range(count):
        prompt = [rng.randrange(1, toy.SIZE) for _ in range(rng.randint(1, 6))]
        length, settings = rng.randint(1, 14), rng.choice([*toy.SETTINGS, None])
        extra_args = None if settings is None else {"tokdraw": settings}
        params = SamplingParams(seed=index, max_tokens=length, extra_args=extra_args)
        expected = toy.alone(prompt, length, seed=index, **(settings or {"temperature": 0}))
        is_adaptive = bool({"mirostat", "adaptive_target"} & set(settings or ()))
        jobs.append(Job(str(index), prompt, params, expected, is_adaptive))
    return jobs


@pytest.mark.parametrize("seed", range(4))
def test_legacy_adds_removals_moves_swaps_and_preemption(config, seed):
    interface = pytest.importorskip("vllm.v1.sample.logits_processor")
    from tokdraw.vllm.legacy import TokdrawProcessor
    from vllm.v1.worker.gpu_input_batch import CachedRequestState, InputBatch

    rng, processor = random.Random(seed), TokdrawProcessor(config, CPU, False)
    processors = interface.LogitsProcessors([processor])
    batch = InputBatch(SLOTS, 64, 64, CPU, toy.SIZE, [], [], logitsprocs=processors)
    jobs = make_jobs(rng, 40)
    waiting, running = list(jobs), {}
    while waiting or running:
        for job in list(running.values()):
            if len(job.output) == len(job.expected):
                batch.remove_request(running.pop(job.name).name)
            elif not job.is_adaptive and rng.random() < 0.1:  # preempted
                batch.remove_request(running.pop(job.name).name)
                waiting.append(job)
        while waiting and len(running) < SLOTS and rng.random() < 0.5:
            job = waiting.pop()
            running[job.name] = job
            batch.add_request(
                CachedRequestState(job.name, job.prompt, [], job.params, None, (), 0, job.output)
            )
        batch.condense()
        while len(running) > 1 and rng.random() < 0.5:
            batch.swap_states(*rng.sample(range(len(running)), 2))
        batch.refresh_metadata()
        if not running:
            continue

        order = [running[name] for name in batch.req_ids]
        logits = processor.apply(torch.stack([toy.logits_after(job.tokens) for job in order]))
        for job, token in zip(order, logits.argmax(-1).tolist(), strict=True):
            if rng.random() < 0.9:  # else discarded, as in a chunked prefill
                job.output.append(token)
    assert [job.output for job in jobs] == [job.expected for job in jobs]


def plan_rows(rng, job):
    """The tokens up to each of the job's rows: part of the prompt, or all and then some drafts."""
    if not job.output and job.computed < len(job.prompt):
        job.computed = rng.randint(job.computed + 1, len(job.prompt))
        return [job.prompt[: job.computed]]
    ahead = job.expected[len(job.output) :][: rng.randint(0, 3)]
    drafts = [token if rng.random() < 0.7 else rng.randrange(-1, toy.SIZE) for token in ahead]
    return [job.tokens + drafts[:depth] for depth in range(len(drafts) + 1)]


def describe(slots, plans):
    rows = [
        (slot, depth, tokens[-1], len(tokens) - 1)
        for slot, plan in zip(slots, plans, strict=True)
        for depth, tokens in enumerate(plan)
    ]
    row_slots, depths, tokens, positions = torch.tensor(rows, dtype=torch.int32).T
    return LogitsContext(
        expanded_idx_mapping=row_slots,
        idx_mapping=torch.tensor(slots),
        idx_mapping_np=torch.tensor(slots).numpy(),
        expanded_local_pos=depths,
        input_ids=tokens,
        pos=positions.long(),
        seq_lens_upper_bound_np=torch.tensor([len(plan[-1]) for plan in plans]).numpy(),
    )


@pytest.mark.parametrize("on_device", [False, True])
def test_v2_reused_slots_chunked_prefill_and_drafts(config, on_device, monkeypatch):
    """Through the interface of a logits processor alone."""
    from tokdraw.vllm.v2 import TokdrawProcessor

    if on_device:
        pretend.cpu_as_device(monkeypatch)
    config = copy.copy(config)
    config.speculative_config = SimpleNamespace(num_speculative_tokens=3)
    seed = int(on_device)
    rng, states = random.Random(seed), RequestState(SLOTS, 64, 64, 3, toy.SIZE, CPU)
    processor = TokdrawProcessor(config, LogitsProcRequestState.from_request_state(states))
    jobs = make_jobs(rng, 40)
    waiting, running = list(jobs), {}
    while waiting or running:
        while waiting and len(running) < SLOTS:
            job = waiting.pop()
            states.add_request(job.name, len(job.prompt), job.prompt, 0, len(job.expected))
            running[states.req_id_to_index[job.name]] = job
            asks = processor.add_request(states.req_id_to_index[job.name], job.params)
            assert asks == (job.params.extra_args is not None)
        states.apply_staged_writes()
        processor.apply_staged_writes()

        slots = rng.sample(list(running), rng.randint(1, len(running)))
        plans = [plan_rows(rng, running[slot]) for slot in slots]
        logits = torch.stack([toy.logits_after(tokens) for plan in plans for tokens in plan])
        picks = iter(processor.apply(logits, describe(slots, plans)).argmax(-1).tolist())
        for slot, plan in zip(slots, plans, strict=True):
            job = running[slot]
            for tokens, pick in zip(plan, picks, strict=False):
                if tokens == job.tokens and len(job.output) < len(job.expected):
                    job.output.append(pick)
            states.all_token_ids.gpu[slot, : len(job.tokens)] = torch.tensor(job.tokens)
            if len(job.output) == len(job.expected):
                states.remove_request(running.pop(slot).name)
    assert [job.output for job in jobs] == [job.expected for job in jobs]


def test_the_check_for_waits_sees_those_of_the_host(config):
    engine, logits = Engine(config), torch.zeros(1, toy.SIZE)
    request = engine.start(SamplingParams(extra_args={"tokdraw": {}}), [1])
    with pytest.raises(RuntimeError, match="would wait"), pretend.no_waiting():
        engine.decide(logits, {0: request})


def test_without_a_seed_tensor_parallel_ranks_agree_and_replicas_differ(config):
    def seeds(replica):
        own = copy.deepcopy(config)
        own.parallel_config.data_parallel_index = replica  # its data_parallel_rank stays 0
        engine, params = Engine(own), SamplingParams(extra_args={"tokdraw": {}})
        return [engine.start(params, [1]).sequence.seed for _ in range(3)]

    assert seeds(0) == seeds(0)
    assert len({*seeds(0), *seeds(1)}) == 6


def test_where_vllms_penalties_cannot_be_turned_off_a_second_is_refused(config):
    params = SamplingParams(repetition_penalty=1.1, extra_args={"tokdraw": {"repeat_penalty": 1}})
    with pytest.raises(ValueError, match=r"repeat_penalty.*twice"):
        Engine(config, STAGES).compile(params)


def test_ranks_that_take_turns_refuse_adaptive_state(config):
    own = copy.deepcopy(config)
    own.parallel_config.enable_batch_sharded_sampling = True
    with pytest.raises(ValueError, match=r"mirostat.*batch-sharded"):
        Engine(own).compile(SamplingParams(extra_args={"tokdraw": {"mirostat": 2}}))
