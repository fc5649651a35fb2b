"""Work on blocks, a few at a time."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
WORKERS = max(2, min(4, os.cpu_count() or 1))


class Lane:
    """Makes the reader wait when enough blocks are in memory, and fail when a task has failed."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self._running: deque[Future[Any]] = deque()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        while len(self._running) >= WORKERS:
            self._running.popleft().result()
        self._running.append(self._pool.submit(task))
        return self._running[-1]
