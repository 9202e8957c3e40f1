"""Seeds for the rows of a batch."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, SupportsIndex

from ._core import Sequence
from ._settings import warn_about

_SPREAD = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: nearby multiples land far apart


def seeds(seed: SupportsIndex) -> Iterator[int]:
    """Endless seeds from one. As `seed=seeds(1)`, it gives each row the next.

    So rows are independent, also across the calls that share it, such as a pipeline's batches.
    """
    return itertools.count(operator.index(seed) * _SPREAD % (1 << 63))


def warn_of_shared_noise(
    sequences: list[Sequence], settings: Iterable[Mapping[str, Any]], steps: int
) -> None:
    """Warns if two rows would read the same noise within so many steps.

    A row that has a seed among its own `settings` shares it on purpose.
    """
    if len({sequence.seed for sequence in sequences}) == len(sequences):
        return
    positions = defaultdict(list)
    for sequence, own in zip(sequences, settings, strict=True):
        if "seed" not in own and not sequence.sampler.is_greedy:
            positions[sequence.seed, sequence.choice_index].append(sequence.position)
    for (seed, _), starts in positions.items():
        if any(b - a < steps for a, b in itertools.pairwise(sorted(starts))):
            message = (
                "rows that share one seed share their noise, so they tend to draw the same "
                f"tokens; pass seed=tokdraw.seeds({seed}) to make them independent"
            )
            warn_about([message])
            return
