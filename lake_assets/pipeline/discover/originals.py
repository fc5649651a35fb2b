"""A delivery's original bytes: in the source or, once loaded, in the archive."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from lake_assets.errors import FileChanged
from lake_assets.ledger.entries import Delivery
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.listing import source_of
from lake_assets.services.storage import Store, StoredFile

Item = TypeVar("Item")
Result = TypeVar("Result")
Original = tuple[Store, Sequence[StoredFile]]

MISNAMED = "misnamed"
"""In place of the hash of a file whose name is not UTF-8."""
REQUESTS_AT_ONCE = 16
CHUNK_BYTES = 1 << 20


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
    try:
        hashes = [sha256_of_start(store, file, file.size) for file in files]
    except FileChanged:
        return None
    if not is_unchanged(store, files):
        return None
    return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()


def sha256_of_start(store: Store, file: StoredFile, size: int) -> str:
    """Returns the hash of a file's first `size` bytes."""
    hasher = hashlib.sha256()
    with store.open(file.name, file.etag) as stream:
        while size and (chunk := stream.read(min(size, CHUNK_BYTES))):
            hasher.update(chunk)
            size -= len(chunk)
    return hasher.hexdigest()


def is_unchanged(store: Store, files: Sequence[StoredFile]) -> bool:
    """After a read. S3 pins each read to its version, but a local file can change under it."""
    return not store.local_path("") or is_there(store, files)


def is_there(store: Store, files: Sequence[StoredFile]) -> bool:
    return all((found := store.stat(file.name)) and found[:3] == file[:3] for file in files)


def find_original(ctx: FeedContext, delivery: Delivery) -> Original | None:
    source = source_of(ctx, delivery.in_full_load_dir)
    if is_there(source, delivery.stored_files):
        return source, delivery.stored_files
    places = [(source, "")]
    if ctx.feed.archive:
        archive = ctx.services.store(ctx.feed.archive)
        places += [(archive, prefix) for prefix in archive_prefixes(delivery)]
    return next(
        filter(None, (find_copy(store, prefix, delivery) for store, prefix in places)), None
    )


def find_copy(store: Store, prefix: str, delivery: Delivery) -> Original | None:
    """Returns the files under `prefix`, if their hash proves them to be the delivery's bytes."""
    files = [found for file in delivery.stored_files if (found := store.stat(prefix + file.name))]
    same_size = sum(file.size for file in files) == delivery.size
    return (
        (store, files)
        if files and same_size and sha256_of(store, files) == delivery.sha256
        else None
    )


def archive_prefixes(delivery: Delivery) -> tuple[str, str]:
    """A file keeps its name in the archive, unless other bytes have it already."""
    return "", f"_versions/{delivery.sha256[:16]}/"
