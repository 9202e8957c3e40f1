"""vLLM's engine in this process, with one of tokdraw's processors."""

import contextlib

import pretend
import pytest
from vllm import LLM, SamplingParams
from vllm.platforms import current_platform
from vllm.v1.core.sched.async_scheduler import AsyncScheduler


def keep_async_scheduling(patch):
    """It is the default on a GPU, and vLLM's CPU platform turns it off."""
    check = type(current_platform).check_and_update_config

    def check_and_keep(config):
        check(config)
        config.scheduler_config.async_scheduling = True

    patch.setattr(type(current_platform), "check_and_update_config", staticmethod(check_and_keep))


@contextlib.contextmanager
def running(kind, options, **more):
    """`kind` is "legacy" or "host", for CPU logits, or "slots": V2 as it runs on a GPU."""
    if kind == "legacy":
        pytest.importorskip("vllm.v1.sample.logits_processor", reason="gone in vLLM 0.35")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_USE_V2_MODEL_RUNNER", str(int(kind != "legacy")))
        if kind == "slots":
            pretend.cpu_as_device(patch)
            keep_async_scheduling(patch)
        module = "legacy" if kind == "legacy" else "v2"
        llm = LLM(**options | more, logits_processors=[f"tokdraw.vllm.{module}:TokdrawProcessor"])
        llm.kind = kind
        assert isinstance(scheduler_of(llm), AsyncScheduler) == (kind == "slots")
        yield llm


def scheduler_of(llm):
    return llm.llm_engine.engine_core.engine_core.scheduler


def no_waiting(llm):
    return pretend.no_waiting() if llm.kind == "slots" else contextlib.nullcontext()


def asking(settings, **own):
    return SamplingParams(extra_args={"tokdraw": settings}, **own)


def outputs_of(llm, prompts, params):
    inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
    outputs = llm.generate(inputs, params, use_tqdm=False)
    return [choice for output in outputs for choice in output.outputs]


def run(llm, prompts, params):
    return [list(choice.token_ids) for choice in outputs_of(llm, prompts, params)]


def finish(engine):
    outputs = []
    while engine.has_unfinished_requests():
        outputs += engine.step()
    return outputs
