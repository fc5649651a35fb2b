"""A delivery's original bytes: in the source or, once loaded, in the archive."""

import hashlib
import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from posixpath import dirname, join
from typing import TypeVar

from lake_assets.errors import FileChanged
from lake_assets.pipeline.arrival import MARKER, Arrival, ancestors, source_of, wanted
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import Delivery
from lake_assets.services.storage import Store, StoredFile

Item = TypeVar("Item")
Result = TypeVar("Result")
Original = tuple[Store, Sequence[StoredFile]]

REQUESTS_AT_ONCE = 16


def in_parallel(
    store: Store, task: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Hides a remote store's latency. On a local disk, threads would only add to it."""
    if store.local_path("") or len(items) < 2:
        return [task(item) for item in items]
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(task, items))


def sha256_of(store: Store, files: Sequence[StoredFile]) -> str | None:
    """None if a file is gone, or changed while it was read."""
    hashes = []
    try:
        for file in files:
            with store.open(file.name, file.etag) as stream:
                hasher = hashlib.sha256()
                for chunk in iter(partial(stream.read, io.DEFAULT_BUFFER_SIZE * 128), b""):
                    hasher.update(chunk)
            hashes.append(hasher.hexdigest())
    except FileChanged:
        return None
    if not is_unchanged(store, files):
        return None
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def is_unchanged(store: Store, files: Sequence[StoredFile]) -> bool:
    """After a read. S3 pins each read to its version, but a local file can change under it."""
    return not store.local_path("") or is_there(store, files)


def is_there(store: Store, files: Sequence[StoredFile]) -> bool:
    return all((found := store.stat(file.name)) and found[:3] == file[:3] for file in files)


def find_original(lane: Lane, delivery: Delivery) -> Original | None:
    source = source_of(lane, delivery.apart)
    if is_there(source, delivery.stored_files):
        return source, delivery.stored_files
    places = [(source, "")]
    if lane.feed.archive:
        archive = lane.services.store(lane.feed.archive)
        places += [(archive, prefix) for prefix in _archive_prefixes(delivery)]
    return next(filter(None, (_holds(store, prefix, delivery) for store, prefix in places)), None)


def _holds(store: Store, prefix: str, delivery: Delivery) -> Original | None:
    files = [found for file in delivery.stored_files if (found := store.stat(prefix + file.name))]
    same_size = sum(file.size for file in files) == delivery.size
    return (
        (store, files)
        if files and same_size and sha256_of(store, files) == delivery.sha256
        else None
    )


def _archive_prefixes(delivery: Delivery) -> tuple[str, str]:
    """A file keeps its name in the archive, unless other bytes have it already."""
    return "", f"_versions/{delivery.sha256[:16]}/"


def archivable(lane: Lane, arrivals: Sequence[Arrival]) -> list[Delivery]:
    """A snapshot stays: after a reload, only its folder says which files are still part of it."""
    if not lane.feed.archive:
        return []
    latest = lane.state.latest
    present = [latest[a.path] for a in arrivals if a.is_version(latest.get(a.path))]
    return [d for d in present if d.state in ("loaded", "duplicate") and not d.snapshot]


def archive(lane: Lane, arrivals: Sequence[Arrival]) -> None:
    if not (deliveries := archivable(lane, arrivals)):
        return
    source, store = source_of(lane, False), lane.services.store(lane.feed.archive or "")
    in_parallel(store, partial(_archive_one, source, store), deliveries)
    # A marker left behind would let the next job's files load before that job has ended.
    folders = {dirname(part.name) for delivery in deliveries for part in delivery.parts}
    for folder in {above for own in folders for above in ancestors(own)}:
        if not next(wanted(lane, False, source.list(folder)), None):
            source.delete([join(folder, MARKER)])


def _archive_one(source: Store, store: Store, delivery: Delivery) -> None:
    plain, versioned = _archive_prefixes(delivery)
    copied = any(_holds(store, prefix, delivery) for prefix in (plain, versioned))
    prefix = versioned if any(store.stat(file.name) for file in delivery.stored_files) else plain
    safe = list(delivery.stored_files) if copied else []
    for file in () if copied else delivery.stored_files:
        with suppress(FileChanged), source.open(file.name, file.etag) as stream:
            store.write(prefix + file.name, stream)
            safe.append(file)
    for file in safe:
        source.delete_version(file.name, file.etag)
