"""The adapter's parts in vLLM's front end and scheduler, where no logits processor runs.

vLLM calls `install` in each of its processes. An engine that names none of tokdraw's processors
stays as it is.
"""

import weakref
from typing import Any

from .._core import Error, Sequence
from .._settings import Sampler
from .._vocab import Vocab
from ._extend import Mixin, extend, logger, uses_tokdraw
from ._requests import Ending, Engine
from ._settings import asks_for_tokdraw, loop_settings


class _InputProcessor(Mixin):
    """Refuses a request that does not suit this model or engine, while the client can be told."""

    overrides = ("_validate_params",)

    def attach(self) -> None:
        self._tokdraw = Engine(self.vllm_config)

    def _validate_params(self, params: Any, *rest: Any, **options: Any) -> Any:
        from vllm.exceptions import VLLMValidationError

        result = super()._validate_params(params, *rest, **options)
        if hasattr(params, "extra_args") and asks_for_tokdraw(params):
            try:
                self._tokdraw.compile(params)
            except Error as error:
                raise VLLMValidationError(str(error)) from None
        return result


class _Scheduler(Mixin):
    """Gives a request that tokdraw ends its true finish reason, whatever its end tokens are.

    It also watches for loops, since here the tokens are on the host anyway.
    """

    overrides = ("add_request", "update_from_output", "_update_request_with_output")

    def attach(self) -> None:
        self._tokdraw_vocab = Vocab(self.vllm_config.model_config.get_vocab_size())
        self._endings: dict[str, int] = {}
        self._loops: weakref.WeakKeyDictionary[Any, Sequence] = weakref.WeakKeyDictionary()

    def add_request(self, request: Any, *rest: Any, **options: Any) -> Any:
        params = request.sampling_params
        if params is not None and asks_for_tokdraw(params) and (settings := loop_settings(params)):
            self._loops[request] = Sequence(Sampler(self._tokdraw_vocab, **settings))
        return super().add_request(request, *rest, **options)

    def update_from_output(
        self, scheduler_output: Any, model_runner_output: Any, *rest: Any, **options: Any
    ) -> Any:
        counts = model_runner_output.num_nans_in_logits  # see _samplers._Sampler.report
        self._endings = {}
        if counts and any(counts.values()):
            self._endings = {name: -count for name, count in counts.items() if count < 0}
            for name, ending in self._endings.items():
                counts[name] = int(ending == Ending.NAN_LOGITS)
        # vLLM calls this for each request, so a step that has nothing to look for goes round it.
        self.__dict__.pop("_update_request_with_output", None)
        if not self._endings and not self._loops:
            self.__dict__["_update_request_with_output"] = super()._update_request_with_output
        return super().update_from_output(scheduler_output, model_runner_output, *rest, **options)

    def _update_request_with_output(
        self, request: Any, new_token_ids: list[int], *rest: Any, **options: Any
    ) -> tuple[list[int], bool]:
        ending, statuses = self._endings.get(request.request_id), type(request.status)
        if ending not in (None, Ending.FINISHED):
            del new_token_ids[-1]  # which only stood in for a token
        loops = self._cut_at_loop(request, new_token_ids)
        update = super()._update_request_with_output
        tokens, stopped = update(request, new_token_ids, *rest, **options)
        if stopped or not (loops or ending):
            return tokens, stopped
        if loops:
            request.status = statuses.FINISHED_REPETITION
            request.stop_reason = "repetition_detected"
        elif ending == Ending.FINISHED:
            request.status = statuses.FINISHED_STOPPED
        else:
            cause = next((each.name.lower() for each in Ending if each == ending), ending)
            logger.error("tokdraw ends request %s with an error: %s", request.request_id, cause)
            request.status, request.resumable = statuses.FINISHED_ERROR, False
        return tokens, True

    def _cut_at_loop(self, request: Any, tokens: list[int]) -> bool:
        if (watcher := self._loops.get(request)) is None:
            return False
        for count, token in enumerate(tokens, 1):
            watcher.accept(token)
            if watcher.finish_reason is not None:
                del tokens[count:], self._loops[request]
                return True
        return False


def install() -> None:
    try:
        from vllm.v1.core.sched.scheduler import Scheduler
        from vllm.v1.engine.input_processor import InputProcessor
    except ImportError as error:  # which must not stop an engine that has no use for tokdraw
        logger.warning("tokdraw does not know this release of vLLM: %s", error)
        return
    extend(InputProcessor, _InputProcessor, lambda new: uses_tokdraw(new.vllm_config))
    extend(Scheduler, _Scheduler, lambda new: uses_tokdraw(new.vllm_config))
