"""Puts the tokens of slots in place of those that Model Runner V2's two samplers would draw.

A logits processor alone sees an f32 copy of the logits, must write whole rows to force a token, and
then has vLLM draw from them. That still works, and is what happens if these do not fit a release.
"""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy
import torch
from vllm import envs
from vllm.utils.torch_utils import async_tensor_h2d

from ._device import Drawn
from ._extend import Mixin, extend
from ._settings import TAKEN_OVER, asks_for_tokdraw

if TYPE_CHECKING:
    from .v2 import TokdrawProcessor


class _Sampler(Mixin):
    overrides = ("add_request", "sample", "__call__")
    processor: "TokdrawProcessor"

    def attach(self) -> None:
        self.processor = next(each for each in self.logits_processors if _is_ours(each))
        self.processor.engine.taken_over = TAKEN_OVER
        # By slot: it is on the device, and vLLM has no bias, ban or processor of its own for it.
        self._is_direct = numpy.zeros(len(self.needs_logits_processing), dtype=bool)
        self._shows_rows = self.logprobs_mode.startswith("processed")
        self.statuses: list[torch.Tensor] = []  # of this step's requests, in pieces

    def add_request(self, req_idx: int, sampling_params: Any) -> None:
        self._is_direct[req_idx] = False
        if not asks_for_tokdraw(sampling_params):
            super().add_request(req_idx, sampling_params)
            return
        super().add_request(req_idx, self._left_to_vllm(sampling_params))
        is_edited = self.needs_logits_processing[req_idx] or self._shows_rows
        self.processor.add_request(req_idx, sampling_params)
        self._is_direct[req_idx] = self.processor.is_on_device(req_idx) and not is_edited
        self.needs_logits_processing[req_idx] = True
        if hasattr(self, "may_mask_logits"):
            self.may_mask_logits[req_idx] = True

    def _left_to_vllm(self, sampling_params: Any) -> Any:
        left = copy.copy(sampling_params)
        for name, off in TAKEN_OVER.items():
            setattr(left, name, off)
        left.extra_args = {**sampling_params.extra_args, "tokdraw": None}
        # A seed or a temperature of 0 would keep the whole batch from vLLM's fastest sampler. But
        # a drafter reads the temperature too, and its best guess is the likeliest to match.
        left.seed, left.watermarking = None, False
        left.temperature = 0.0 if self.num_speculative_tokens > 1 else 1.0
        return left

    def draw(
        self, inputs: tuple[torch.Tensor, ...], slots: numpy.ndarray, stock: Callable[[], Any]
    ) -> tuple[Drawn | None, Any]:
        """What the slots drew, and the result of `stock` unless no row needed it."""
        if self.processor.device and self._is_direct[slots].all():
            return self.processor.device.step(*inputs), None
        with self.processor.keeping_tokens(write_rows=self._shows_rows) as kept:
            result = stock()
        return (kept[0] if kept else None), result

    def sample(
        self,
        logits: torch.Tensor,
        expanded_idx_mapping: torch.Tensor,
        idx_mapping: torch.Tensor,
        idx_mapping_np: numpy.ndarray,
        pos: torch.Tensor,
        input_ids: torch.Tensor,
        *rest: Any,
        **options: Any,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        sample, layout = super().sample, (expanded_idx_mapping, idx_mapping, idx_mapping_np)
        drawn, stock = self.draw(
            (logits, expanded_idx_mapping, input_ids, pos),
            idx_mapping_np,
            lambda: sample(logits, *layout, pos, input_ids, *rest, **options),
        )
        if drawn is None:
            return stock
        self.statuses = [drawn.statuses]
        if stock is None:
            return drawn.tokens, logits
        return torch.where(drawn.tokens < 0, stock[0], drawn.tokens), stock[1]

    def __call__(self, logits: torch.Tensor, input_batch: Any, *rest: Any, **options: Any) -> Any:
        self.statuses = []
        return self.report(super().__call__(logits, input_batch, *rest, **options), input_batch)

    def report(self, output: Any, input_batch: Any) -> Any:
        """Tells the scheduler of each Ending, as a negative count of NaNs.

        That count is the one number for each request that vLLM takes from the device to the
        scheduler without waiting.
        """
        pieces = self.statuses
        endings = None if not pieces else pieces[0] if len(pieces) == 1 else torch.cat(pieces)
        if self.processor.host.requests:
            on_host = self.processor.host.endings(input_batch.idx_mapping_np.tolist())
            if any(on_host):
                device = output.sampled_token_ids.device
                more = async_tensor_h2d(on_host, device=device, dtype=torch.int32)
                endings = more if endings is None else endings + more
        if endings is None:
            return output
        if output.num_nans is None:
            output.num_nans = -endings
        elif not envs.VLLM_RAISE_ON_LOGIT_NANS:  # which stops the engine at any count
            output.num_nans = torch.where(endings == 0, output.num_nans, -endings)
        return output


class _RejectionSampler(Mixin):
    overrides = ("_verify", "__call__")
    sampler: _Sampler

    def attach(self) -> None:
        pass

    def _verify(
        self,
        logits: torch.Tensor,
        draft_logits: Any,
        draft_sampled: torch.Tensor,
        pos: torch.Tensor,
        cu_num_logits: torch.Tensor,
        idx_mapping: torch.Tensor,
        idx_mapping_np: numpy.ndarray,
        expanded_idx_mapping: torch.Tensor,
        *rest: Any,
        **options: Any,
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        verify = super()._verify
        layout = (pos, cu_num_logits, idx_mapping, idx_mapping_np, expanded_idx_mapping)
        by_row, stock = self.sampler.draw(
            (logits, expanded_idx_mapping, draft_sampled, pos),
            idx_mapping_np,
            lambda: verify(logits, draft_logits, draft_sampled, *layout, *rest, **options),
        )
        if by_row is None:
            if self.sampler.processor.device and self.sampler.processor.device.occupied:
                # A large batch comes in pieces, and another may have statuses.
                self.sampler.statuses.append(torch.zeros_like(idx_mapping, dtype=torch.int32))
            return stock
        drawn, counts = by_row.by_request(cu_num_logits, self.num_speculative_steps + 1)
        self.sampler.statuses.append(drawn.statuses)
        if stock is None:
            return logits, drawn.tokens, counts
        theirs = drawn.tokens[:, 0] < 0
        tokens = torch.where(theirs[:, None], stock[1], drawn.tokens)
        return stock[0], tokens, torch.where(theirs, stock[2], counts)

    def __call__(self, logits: torch.Tensor, input_batch: Any, *rest: Any, **options: Any) -> Any:
        self.sampler.statuses = []
        output = super().__call__(logits, input_batch, *rest, **options)
        return self.sampler.report(output, input_batch)


def _is_ours(processor: Any) -> bool:
    return hasattr(processor, "keeping_tokens")


def install() -> None:
    """The model runner makes its samplers just after its processors."""
    from vllm.v1.worker.gpu.sample.sampler import Sampler
    from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler

    extend(Sampler, _Sampler, lambda new: any(map(_is_ours, getattr(new, "logits_processors", ()))))
    extend(RejectionSampler, _RejectionSampler, lambda new: isinstance(new.sampler, _Sampler))
