"""The time and memory that users' SQL and regular expressions may take."""

import math
import os
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache

from lake_assets.errors import ConfigError
from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.memory import memory_left

SECONDS_VARIABLE = "LAKE_SQL_SECONDS"
DEFAULT_SECONDS = 30.0
# The time is given once, and once more for each so many rows or bytes.
ROWS_PER_STEP = 500_000
BYTES_PER_STEP = 100 << 20
SHARE_AFTER_OVERRUN = 0.1
SHARE_OF_MEMORY = 2 / 3
_SECONDS_BETWEEN_LOOKS = 0.02


class OverLimit(Unmeasurable):
    """Work was stopped for the time or memory that it took."""


def base_seconds() -> float:
    """Returns the time limit for a small input, which `LAKE_SQL_SECONDS` can set."""
    text = os.environ.get(SECONDS_VARIABLE) or DEFAULT_SECONDS
    try:
        if 0 < (seconds := float(text)) < math.inf:
            return seconds
    except ValueError:
        pass
    raise ConfigError(f"{SECONDS_VARIABLE} must be a number of seconds above 0.")


def memory_limit() -> int:
    return int(memory_left() * SHARE_OF_MEMORY)


def out_of_memory(limit: int) -> str:
    """Returns the message for SQL that passed a limit of so many bytes."""
    return (
        f"the SQL needed more than its memory limit of {limit >> 20:,} MB, two thirds of what the "
        "process had left; look for a join without a key, or give the process more memory"
    )


class LimitedRun:
    """One run of a query or pattern, with its deadline and, once stopped, the reason."""

    def __init__(self, seconds: float = math.inf, overtime: str = "") -> None:
        self._deadline, self._overtime = time.monotonic() + seconds, overtime
        self.stopped: str | None = None

    def must_stop(self) -> bool:
        if not self.stopped and time.monotonic() > self._deadline:
            self.stopped = self._overtime
        return self.stopped is not None

    def check(self) -> None:
        if self.must_stop():
            raise OverLimit(self.stopped)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Makes this the `CURRENT` run while Python code works for it, on any thread."""
        token = CURRENT.set(self)
        try:
            yield
        except OverLimit as problem:
            self.stopped = str(problem)
            raise
        finally:
            CURRENT.reset(token)

    @contextmanager
    def watched(self, cancel: Callable[[], object], memory: bool = True) -> Iterator[None]:
        """Watches an engine's work. Past a limit, `cancel` is called until it stops."""
        most_left = 0

        def look() -> None:
            nonlocal most_left
            if memory and not self.stopped:
                most_left = max(most_left, left := memory_left())
                if most_left - left > (limit := int(most_left * SHARE_OF_MEMORY)):
                    self.stopped = out_of_memory(limit)
            if self.must_stop():
                cancel()

        try:
            with _WATCHER.calling(look):
                yield
        except Exception:
            if self.stopped:
                raise OverLimit(self.stopped) from None
            raise


class _Watcher:
    """One thread for all queries, since starting one takes a third as long as a small query."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._looks: set[Callable[[], None]] = set()
        self._thread: threading.Thread | None = None

    @contextmanager
    def calling(self, look: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self._looks.add(look)
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._run, name="lake-limits", daemon=True)
                self._thread.start()
        try:
            yield
        finally:
            with self._lock:
                self._looks.remove(look)

    def _run(self) -> None:
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            with self._lock:
                if not self._looks:
                    self._thread = None
                    return
                for look in self._looks:
                    with suppress(Exception):  # the query's own thread reports a broken engine
                        look()


_WATCHER = _Watcher()
CURRENT: ContextVar[LimitedRun | None] = ContextVar("attempt", default=None)


@dataclass
class _Overruns:
    first: str | None = None
    seconds_since: float = 0


@lru_cache(maxsize=4096)
def _overruns(work: Hashable) -> _Overruns:
    return _Overruns()


@contextmanager
def limited(
    what: str, work: Hashable, rows: int, size: int = 0, overhead: float = 0
) -> Iterator[LimitedRun]:
    """Yields a run whose time limit grows with its input.

    `work` is the same for one query or pattern throughout a batch. Once that has overrun, it gets
    less time, and in the end none, so that a thousand small files do not each wait out the limit.
    """
    base, earlier = base_seconds(), _overruns(work)
    if earlier.seconds_since >= base:
        raise OverLimit(f"not tried, after repeated overruns in this batch: {earlier.first}")
    short = base * SHARE_AFTER_OVERRUN + overhead
    seconds = short if earlier.first else base + overhead
    seconds += base * max(rows / ROWS_PER_STEP, size / BYTES_PER_STEP)
    overtime = (
        f"{what} ran past its time limit of {round(seconds, 1):g} s"
        f"{', shortened after an overrun in this batch' if earlier.first else ''}; "
        f"if it does end, raise {SECONDS_VARIABLE} from {base:g}"
    )
    started = time.monotonic()
    try:
        yield LimitedRun(seconds, overtime)
    except OverLimit as problem:
        if earlier.first:
            earlier.seconds_since += min(time.monotonic() - started, short)
        earlier.first = earlier.first or str(problem)
        raise
