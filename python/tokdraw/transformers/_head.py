"""Drawing from the hidden state inside transformers' own loop.

While a loop runs, hooks take the state from the model's output layer, give that layer nothing to
multiply, and put a marker row in place of its logits. Whatever the model then does to its logits it
does to the marker, so each step sees whether the head still speaks for the model.
"""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy
import torch
from transformers.modeling_outputs import BaseModelOutput

from .._core import BadInputError, Context, Head, Result, Sequence
from .._torch import Drawer

# A head serves a batch's rows in turn, and torch reads the weights once for them all.
_LARGEST_BATCH = 8

# transformers' processors that only ban tokens, whatever the scores, and so amount to a mask.
_BANNING_PROCESSORS = {
    "EncoderNoRepeatNGramLogitsProcessor",
    "MinLengthLogitsProcessor",
    "MinNewTokensLengthLogitsProcessor",
    "NoBadWordsLogitsProcessor",
    "NoRepeatNGramLogitsProcessor",
    "PrefixConstrainedLogitsProcessor",
    "SuppressTokensAtBeginLogitsProcessor",
    "SuppressTokensLogitsProcessor",
}


def _refuse(model: Any, cause: str) -> NoReturn:
    raise BadInputError(f"{type(model).__name__} cannot use head=True: {cause}")


def _output_layer(model: Any) -> torch.nn.Linear:
    layer = model.get_output_embeddings()
    if type(layer) is not torch.nn.Linear or "forward" in vars(layer):
        _refuse(model, f"its output layer, a {type(layer).__name__}, is not a plain Linear")
    weight = layer.weight
    if type(weight) is not torch.nn.Parameter or not weight.is_cpu or weight.stride(1) != 1:
        _refuse(model, f"its output weights (on {weight.device}) are not plain rows on the CPU")
    if weight.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        _refuse(model, f"its output weights are {weight.dtype}")
    return layer


@dataclass
class _Built:
    version: list[object]
    head: Head
    marker: torch.Tensor
    expected: torch.Tensor  # the marker as the loop should see it


_built: weakref.WeakKeyDictionary[torch.nn.Linear, _Built] = weakref.WeakKeyDictionary()


def _build(model: Any, layer: torch.nn.Linear, context: Context) -> _Built:
    """The layer's head, made again if its weights have changed."""
    outer_bias = getattr(model, "final_logits_bias", None)  # of BART, Marian and their kin
    biases = [each.detach().flatten() for each in (layer.bias, outer_bias) if each is not None]
    version: list[object] = [
        (each.data_ptr(), each.shape, each.dtype, None if each.is_inference() else each._version)
        for each in (layer.weight, *biases)
    ]
    if layer not in _built or _built[layer].version != version:
        weight = layer.weight.detach()
        bias = torch.stack(biases).sum(0).to(weight.dtype) if biases else None
        # Both signs and all sizes, so that no scale, cap or shift leaves it as it was.
        tokens = torch.arange(len(weight))
        marker = ((tokens % 7 - 3) * 2.0 ** (tokens % 19 - 5)).to(weight.dtype)
        expected = marker if outer_bias is None else marker + outer_bias.detach().flatten()
        _built[layer] = _Built(
            version, Head(weight, bias, context=context), marker, expected.float()
        )
    return _built[layer]


def unbanned(logits: torch.Tensor) -> list[object]:
    """A mask for each row."""
    allowed = numpy.pad(logits.numpy() > -numpy.inf, [(0, 0), (0, -logits.shape[1] % 32)])
    return list(numpy.packbits(allowed, axis=1, bitorder="little").view("u4"))


class _HeadDrawer(Drawer):
    def __init__(self, model: Any, has_bans: bool = False) -> None:
        super().__init__()
        self.context = Context(threads=torch.get_num_threads())
        self._model, self._has_bans = model, has_bans
        self._layer = _output_layer(model)
        self._built = _build(model, self._layer, self.context)
        self._thread: int | None = None  # whose calls of the model are diverted
        self._states: list[torch.Tensor] = []

    @contextlib.contextmanager
    def diverting(self) -> Iterator[None]:
        self._thread = threading.get_ident()
        # Nearest to the layer, so that other hooks count as part of the model.
        with (
            self._layer.register_forward_pre_hook(self._take_state),
            self._layer.register_forward_hook(self._give_marker, prepend=True),
        ):
            yield

    def _take_state(self, layer: Any, inputs: tuple[torch.Tensor]) -> tuple[torch.Tensor] | None:
        if threading.get_ident() != self._thread:
            return None
        if inputs[0].dim() != 3:
            _refuse(self._model, "its output layer does not take a batch of sequences")
        self._states.append(inputs[0][:, -1])
        return (inputs[0][:, :0],)

    def _give_marker(self, layer: Any, inputs: Any, output: torch.Tensor) -> torch.Tensor | None:
        if threading.get_ident() != self._thread:
            return None
        return self._built.marker.repeat(len(output), 1, 1)

    def states_behind(self, logits: torch.Tensor) -> torch.Tensor:
        """The states of the model's last call, if these are their logits."""
        if not self._states:
            _refuse(self._model, "its logits do not come from its output layer")
        expected, found = self._built.expected.numpy(), logits.numpy()
        if (
            found.shape[1:] != expected.shape
            or not ((found == expected) | (self._has_bans and found == -numpy.inf)).all()
        ):
            _refuse(self._model, "it changes its logits after its output layer")
        states, self._states = self._states[-1], []
        return states.contiguous()

    def draw(
        self,
        logits: torch.Tensor,
        rows: list[int],
        sequences: list[Sequence],
        masks: list[object] | None = None,
        logprobs: torch.Tensor | None = None,
    ) -> list[Result]:
        if self._thread is None:
            return super().draw(logits, rows, sequences, masks, logprobs)
        states, head = self.states_behind(logits), self._built.head
        if self._has_bans:
            masks = unbanned(logits[rows])
        before = head.worked_out
        results = self.context.sample(states, sequences, rows=rows, masks=masks, head=head)
        if len(rows) > 1 and head.worked_out - before == len(rows) * head.token_count:
            self._thread = None  # nothing prunes, so torch's one product for the batch is quicker
        return results


def check_model(model: Any) -> None:
    """Builds the model's head, and runs one token to see that it can stand for the logits."""
    drawer, token = _HeadDrawer(model), torch.zeros(1, 1, dtype=torch.long)
    inputs: dict[str, Any] = {"input_ids": token}
    if model.config.is_encoder_decoder:
        encoded = torch.zeros(1, 1, model.get_output_embeddings().in_features, dtype=model.dtype)
        inputs = {"decoder_input_ids": token, "encoder_outputs": BaseModelOutput(encoded)}
    with torch.no_grad(), drawer.diverting():
        try:
            logits = model(**inputs).logits
        except BadInputError:
            raise
        except Exception:  # it needs other inputs, so the first step of generate will tell
            return
    drawer.states_behind(logits[:, -1].float())


@contextlib.contextmanager
def drawer_for(
    model: Any, head: bool, processors: list[Any], config: Any, batch_size: int, has_mask: bool
) -> Iterator[Drawer]:
    """One that draws from states if `head` is on and nothing in this loop needs the rows."""
    needs_rows = config.return_dict_in_generate and (config.output_scores or config.output_logits)
    # A row takes one mask, so bans can become it only if the caller has none.
    needs_rows = needs_rows or any(
        has_mask or type(each).__name__ not in _BANNING_PROCESSORS for each in processors
    )
    if not head or needs_rows or batch_size > _LARGEST_BATCH:
        yield Drawer()
        return
    drawer = _HeadDrawer(model, has_bans=bool(processors))
    with drawer.diverting():
        yield drawer
