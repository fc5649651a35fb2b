"""Work on blocks, a few at a time."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from lake_assets.errors import Unreadable

Item = TypeVar("Item")
T = TypeVar("T")
CORES = min(4, os.cpu_count() or 1)
WORKERS = min(4, CORES + 1)
"""For work that also waits for a disk or a bucket."""


def map_one_ahead(task: Callable[[Item], T], items: Iterable[Item]) -> Generator[T]:
    """As `map`, but on a thread, while this one fetches the next item and uses the last result."""
    with ThreadPoolExecutor(1, "lake-parse") as pool:
        running: deque[Future[T]] = deque()
        coming = iter(items)
        while True:
            try:
                running.append(pool.submit(task, next(coming)))
            except StopIteration:
                break
            except Unreadable:
                for earlier in running:  # a fault further up the file is the one to tell
                    earlier.result()
                raise
            if len(running) > 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class BoundedPool:
    """A thread pool whose `submit` waits while it is full, and raises if a task has failed."""

    def __init__(self, pool: ThreadPoolExecutor, workers: int = WORKERS) -> None:
        self._pool, self._workers = pool, workers
        self._running: deque[Future[Any]] = deque()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        while len(self._running) >= self._workers:
            self._running.popleft().result()
        self._running.append(self._pool.submit(task))
        return self._running[-1]
