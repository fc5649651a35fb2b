"""A lock on one feed, among the runs of one machine."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from lake_assets.errors import ServiceError
from lake_assets.pipeline.lane import Lane

LEASE_WAIT_SECONDS = 10


@contextmanager
def lease(lane: Lane) -> Iterator[bool]:
    """Saves two runs on one machine from doing the same work. Nothing's correctness rests on it."""
    folder = lane.services.project.root / ".lake" / "leases"
    lock = FileLock(folder / f"{lane.name}.{lane.services.project.env or 'default'}.lock")
    try:
        lock.acquire(timeout=LEASE_WAIT_SECONDS)
    except Timeout:
        pass
    except OSError as error:
        raise ServiceError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        lane.refresh()
        yield lock.is_locked
    finally:
        lock.release()
