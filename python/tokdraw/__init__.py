"""A language model's logits in, its next token out.

`sample` is the one-call form. For a loop: a `Vocab` and settings make a `Sampler`, which starts a
`Sequence` for each generation, and a `Context` draws. `PARAMETERS` lists the settings.
"""

from ._core import (
    RESULTS_VERSION,
    VERSION,
    BadInputError,
    BadParameterError,
    Beam,
    Beams,
    CallerMustActError,
    Context,
    Error,
    FinishedError,
    Head,
    InUseError,
    LimitError,
    NanLogitsError,
    NoMemoryError,
    NoTokenAllowedError,
    Result,
    Sequence,
    StaleResultError,
    TraceStep,
    UnavailableError,
)
from ._cuda import CudaContext
from ._sample import pack_mask, sample
from ._seeds import seeds
from ._settings import Detection, Params, Sampler, SettingsWarning
from ._slots import CudaSlots
from ._table import DIALECTS, PARAMETERS, Parameter
from ._vocab import Vocab

__version__ = VERSION

__all__ = [
    "DIALECTS",
    "PARAMETERS",
    "RESULTS_VERSION",
    "BadInputError",
    "BadParameterError",
    "Beam",
    "Beams",
    "CallerMustActError",
    "Context",
    "CudaContext",
    "CudaSlots",
    "Detection",
    "Error",
    "FinishedError",
    "Head",
    "InUseError",
    "LimitError",
    "NanLogitsError",
    "NoMemoryError",
    "NoTokenAllowedError",
    "Parameter",
    "Params",
    "Result",
    "Sampler",
    "Sequence",
    "SettingsWarning",
    "StaleResultError",
    "TraceStep",
    "UnavailableError",
    "Vocab",
    "pack_mask",
    "sample",
    "seeds",
]
