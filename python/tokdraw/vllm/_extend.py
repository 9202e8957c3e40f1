"""Changes objects that vLLM makes itself, where it offers no way to name a subclass."""

import functools
import inspect
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

logger = logging.getLogger("vllm.tokdraw")  # under vLLM's, to share its handler

_fitted: set[str] = set()  # the classes that have been given a mixin that fits them

if TYPE_CHECKING:
    Mixin = Any  # whose attributes are those of a class of vLLM's
else:
    Mixin = object


def _leading_parameters(function: Any) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]


def _misfit(mixin: type, cls: type) -> str | None:
    """A method in `mixin.overrides` that `cls` lacks, or whose parameters begin otherwise."""
    for name in mixin.overrides:  # type: ignore[attr-defined]
        ours, theirs = _leading_parameters(getattr(mixin, name)), getattr(cls, name, None)
        if theirs is None or _leading_parameters(theirs)[: len(ours)] != ours:
            return name
    return None


def extend(cls: Any, mixin: Any, wanted: Callable[[Any], bool]) -> None:
    """Gives each new `cls` that is `wanted` the methods of `mixin`, and then calls its `attach`.

    Other objects stay as vLLM made them. So do all, in a release that `mixin` does not fit.
    """
    construct = cls.__init__
    if getattr(construct, "tokdraw_mixin", None) is mixin:
        return

    @functools.wraps(construct)
    def construct_and_extend(self: Any, *arguments: Any, **keywords: Any) -> None:
        construct(self, *arguments, **keywords)
        if not wanted(self):
            return
        own = type(self)
        if name := _misfit(mixin, own):
            logger.warning("tokdraw leaves %s alone, as its %s is new to it", own.__name__, name)
        else:
            # Python lets an object change class only if the first base has the layout of its own.
            first = type(own.__name__, (own,), {})
            self.__class__ = type(own.__name__, (first, mixin, own), {})
            self.attach()

    if not _misfit(mixin, cls):
        _fitted.add(cls.__name__)
    construct_and_extend.tokdraw_mixin = mixin  # type: ignore[attr-defined]
    cls.__init__ = construct_and_extend


def uses_tokdraw(vllm_config: Any) -> bool:
    """A processor is named as "module:class", or given as a class, which may be a subclass."""
    for processor in vllm_config.model_config.logits_processors or ():
        modules = [each.__module__ for each in getattr(processor, "__mro__", ())] or [processor]
        if any(module.startswith("tokdraw.vllm.") for module in modules):
            return True
    return False


def has_plugin(vllm_config: Any) -> bool:
    """Whether the engine's scheduler is extended. Every process loads the plug-in and can tell."""
    return (
        "Scheduler" in _fitted
        and uses_tokdraw(vllm_config)
        and vllm_config.scheduler_config.scheduler_cls is None  # else it may be no Scheduler
    )
