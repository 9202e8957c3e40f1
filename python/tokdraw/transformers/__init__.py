"""tokdraw's samplers and stop rules inside transformers' `generate`.

The model's own `generate` prepares the inputs, the cache and the lengths, and calls back through
`custom_generate` for each decoding loop. `_options` divides the arguments, `_loop` runs a loop, and
`_hooks` is what acts at each step. The loop is transformers' own, or else that of `_beams` or
`_rewinding`.
"""

import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from transformers import GenerationMixin

from .._settings import Ability, Preset
from ._head import check_model
from ._hooks import MaskFunction, TextFunction
from ._loop import Loop
from ._options import Options, explain_unknown, hand_over, own_loop, set_fields

__all__ = ["enable", "generate"]


def _positional_names(stock: Any) -> list[str]:
    parameters = list(inspect.signature(stock).parameters.values())
    if parameters[0].kind is inspect.Parameter.VAR_POSITIONAL:  # a wrapper, such as PEFT's
        parameters = list(inspect.signature(GenerationMixin.generate).parameters.values())[1:]
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]


def generate(
    model: Any,
    *positional: Any,
    tokenizer: Any = None,
    per_row: Iterable[Mapping[str, Any]] | None = None,
    mask: MaskFunction | None = None,
    on_text: TextFunction | None = None,
    preset: Preset | None = None,
    dialect: str | None = None,
    head: bool | None = None,
    json_schema: Any = None,
    kept: int | None = None,
    can: Ability | Iterable[Ability] | None = None,
    **arguments: Any,
) -> Any:
    """`model.generate`, with every keyword of tokdraw.PARAMETERS.

    Each of these overrides the one before: the model's generation config, `generation_config`,
    `preset`, the keywords, and the row's dict in `per_row`. `seed` is one for all rows, a list, or
    `tokdraw.seeds(n)`; without one, torch.manual_seed decides.

    `tokenizer` is needed for text: `stop`, `choices`, DRY's breakers and `on_text(row, delta)`.
    `mask(row, sequence)` returns the step's bit mask or None. With return_dict_in_generate=True,
    the output's `tokdraw` attribute holds each row's Sequence. `head` overrides enable's.

    `json_schema` is a dict, its JSON or a pydantic class. `kept` is True, or the most survivors to
    list for each step. `can`, as in Params, lets a preset's num_beams, token_healing and
    banned_strings act.
    """
    stock = getattr(model.generate, "stock", model.generate)
    names = _positional_names(stock)[: len(positional)]
    if len(names) < len(positional) or arguments.keys() & names:
        raise TypeError(f"generate() got too many values for its positional arguments {names}")
    arguments = dict(zip(names, positional, strict=True)) | arguments
    if isinstance(arguments.get("custom_generate"), Loop):  # from an enabled model around this one
        return stock(**arguments)

    own: dict[str, Any] = {"per_row": per_row, "preset": preset, "dialect": dialect, "mask": mask}
    own |= {"on_text": on_text, "json_schema": json_schema, "kept": kept or None, "can": can}
    options = Options(model, stock, arguments, own)
    known_tokenizer = getattr(model.generate, "tokenizer", None) if tokenizer is None else tokenizer

    def without_tokdraw(cause: str) -> Any:
        if not options.given.get("is_assistant"):  # a drafter's tokens are only guesses
            hand_over(cause, options.tokdraw_only)
        needed = options.given.keys() & {"stop_strings", "token_healing", "assistant_tokenizer"}
        passed = known_tokenizer if needed else tokenizer
        return stock(**arguments, **({} if passed is None else {"tokenizer": passed}))

    if cause := own_loop(model, options):
        return without_tokdraw(cause)
    head = getattr(model.generate, "head", False) if head is None else head
    loop = Loop(options, known_tokenizer, head)
    try:
        output = stock(**options.for_stock(loop.shape), custom_generate=loop)
    except (TypeError, ValueError) as error:
        if loop.runs:
            raise
        explain_unknown(model, stock, arguments, error)
        if "custom_generate" not in str(error):  # the keyword, which some models do not take
            raise
        return without_tokdraw(f"{type(model).__name__}.generate")
    if not loop.runs:  # others ignore it, and so ran without the settings that were held back
        return without_tokdraw(f"{type(model).__name__}.generate")
    loop.add_to(output)
    return output


def _batch_continuously(model: Any, method: str, *positional: Any, **arguments: Any) -> Any:
    if hasattr(model.generate, "stock"):  # still enabled
        stock = getattr(type(model), method)
        given = inspect.signature(stock).bind_partial(model, *positional, **arguments).arguments
        config = given.get("generation_config") or model.generation_config
        own = {name: arguments.get(name) for name in Options.OWN}
        only = Options.find_tokdraw_only(set_fields(config) | arguments, own)
        if only or method == "init_continuous_batching":  # which generate_batch calls
            hand_over("continuous batching (generate_batch)", only)
    return getattr(type(model), method)(model, *positional, **arguments)


def _replace(model: Any, name: str, stock: Any, replacement: Any, doc: str = "") -> None:
    # A partial, unlike a closure, lets the model be copied and pickled.
    replacement.__name__, replacement.__wrapped__ = name, stock
    replacement.__doc__ = doc + (inspect.getdoc(stock) or "")
    setattr(model, name, replacement)


def enable(model: Any, tokenizer: Any = None, *, head: bool = False) -> None:
    """Makes `model.generate` this module's `generate`, for pipelines too.

    With `head`, tokens are drawn from the hidden state, which saves most of the last matrix product
    on a CPU. `del model.generate` undoes it all.
    """
    if head:
        check_model(model)
    replacement: Any = functools.partial(generate, model)
    replacement.stock = getattr(model.generate, "stock", model.generate)
    replacement.tokenizer, replacement.head = tokenizer, head
    _replace(model, "generate", replacement.stock, replacement, f"{inspect.getdoc(generate)}\n\n")
    for method in ("generate_batch", "init_continuous_batching"):
        if hasattr(type(model), method):
            guard = functools.partial(_batch_continuously, model, method)
            _replace(model, method, getattr(type(model), method).__get__(model), guard)
