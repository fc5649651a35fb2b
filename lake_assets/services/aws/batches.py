"""Batch limits, and the retries that the SDK leaves to its caller."""

import random
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from lake_assets.errors import ServiceError

T = TypeVar("T")
_ATTEMPTS = 8
FIRST_PAUSE_SECONDS = 0.05


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def attempts(doing: str) -> Iterator[int]:
    """Yields with ever longer pauses. A loop that is never left ends in `ServiceError`."""
    for attempt in range(_ATTEMPTS):
        if attempt:
            time.sleep(random.uniform(0.5, 1) * FIRST_PAUSE_SECONDS * 2 ** (attempt - 1))
        yield attempt
    raise ServiceError(f"Gave up {doing} after {_ATTEMPTS} attempts. Run again later.")
