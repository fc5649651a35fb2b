"""Moves loaded files to the archive. It deletes only bytes that the archive is proved to hold."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from posixpath import dirname, join
from typing import BinaryIO, Literal

from lake_assets.errors import FileChanged, ServiceError
from lake_assets.escaping import one_line
from lake_assets.ledger import checkpoints
from lake_assets.ledger.entries import Delivery, Entry
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.listing import (
    MARKER,
    Arrival,
    ancestors,
    data_files,
    list_source,
    source_of,
)
from lake_assets.pipeline.discover.manifests import manifest_paths
from lake_assets.pipeline.discover.originals import (
    archive_prefixes,
    find_copy,
    is_there,
    manifest_as_delivery,
    sha256_of,
)
from lake_assets.pipeline.discover.sharing import Sharers
from lake_assets.pipeline.parallel import in_parallel
from lake_assets.reading.formats import FORMATS
from lake_assets.services.storage import Store, StoredFile

GRACE_SECONDS = 3600
"""How long a file that may yet grow stays in the source, after it was last written."""
_TEXT = tuple(suffix for each in FORMATS.values() if each.line_based for suffix in each.suffixes)


def archive_is_behind(ctx: FeedContext, arrivals: Sequence[Arrival]) -> bool:
    """Whether one of these files is due to be copied to the archive, or deleted."""
    present = _archivable(ctx, arrivals, Sharers(ctx)) if ctx.feed.archive else []
    source = source_of(ctx, False)
    return bool(present) and (
        ctx.is_behind(checkpoints.ARCHIVED) or not all(_may_grow(source, d) for d in present)
    )


def archive(ctx: FeedContext) -> None:
    """Copies loaded files to the archive, and deletes those that are safe there."""
    if not ctx.feed.archive:
        return
    ctx.log.sync_mirror()  # once a file is gone, nothing but the log says that it came
    source, store = source_of(ctx, False), ctx.services.store(ctx.feed.archive)
    head, sharers = ctx.state.head, Sharers(ctx)
    if deliveries := _archivable(ctx, list_source(ctx).arrivals, sharers):
        sharers.sync_mirrors()
    outcomes = in_parallel(store, partial(_keep, source, store), deliveries)
    safe = [d for d, outcome in zip(deliveries, outcomes, strict=True) if outcome == "safe"]
    # Manifests go first: one left behind would pass for that of the next file of its name.
    for files in (_spent_manifests(ctx, sharers, store, safe), _files_of(safe)):
        in_parallel(store, partial(_delete, source), files)
    if others := [d.id for d, o in zip(deliveries, outcomes, strict=True) if o == "different"]:
        ctx.retry_on_conflict(partial(_mark_as_new, ctx, others))
    # A marker left behind would let the next job's files load before that job has ended.
    folders = {dirname(part.name) for delivery in deliveries for part in delivery.parts}
    for folder in {above for own in folders for above in ancestors(own)}:
        left = next(data_files(ctx, False, source.list(folder)), None)
        if not (left or any(sharers.takers(source.list(folder)))):
            source.delete([join(folder, MARKER)])
    ctx.checkpoints[checkpoints.ARCHIVED] = head
    if others:
        raise ServiceError(
            f"{one_line(ctx.state.deliveries[others[0]].file)} in {ctx.feed.source} is not the "
            "file that loaded, though its size and times are the same. The next run reads it."
        )


def _archivable(ctx: FeedContext, arrivals: Sequence[Arrival], sharers: Sharers) -> list[Delivery]:
    """Returns the loaded and duplicate deliveries in the source that no other feed waits for.

    A full load stays: after a reload, only its folder says which files are still part of it.
    """
    latest = ctx.state.latest
    present = [latest[a.path] for a in arrivals if a.is_version(latest.get(a.path))]
    done = [d for d in present if d.state in ("loaded", "duplicate") and not d.is_full_load]
    needed = sharers.still_needed(_files_of(done))
    return [d for d in done if needed.isdisjoint(d.stored_files)]


def _files_of(deliveries: Sequence[Delivery]) -> list[StoredFile]:
    return [file for delivery in deliveries for file in delivery.stored_files]


def _keep(source: Store, store: Store, delivery: Delivery) -> Literal["safe", "stays", "different"]:
    """Copies a delivery and its manifest. It is `different` if the source holds other bytes."""
    files = delivery.stored_files
    if source.local_path("") and sha256_of(source, files) not in (None, delivery.sha256):
        return "different"
    with suppress(FileChanged):  # the sender's next version, which a run will find
        if manifest := _manifest_in(source, delivery):
            _copy(source, store, manifest)
        if _copy(source, store, delivery) and not _may_grow(source, delivery):
            return "safe"
    return "stays"


def _delete(source: Store, file: StoredFile) -> None:
    with suppress(FileChanged):
        source.delete_version(file.name, file.etag)


def _manifest_in(source: Store, delivery: Delivery) -> Delivery | None:
    """Returns the manifest that a delivery was judged by, if it is still in the source."""
    if (manifest := manifest_as_delivery(delivery)) and (found := find_copy(source, "", manifest)):
        return manifest.replace(parts=tuple(found[1]))
    return None


def _spent_manifests(
    ctx: FeedContext, sharers: Sharers, store: Store, going: Sequence[Delivery]
) -> list[StoredFile]:
    """Returns the archived manifests of these deliveries that no file which stays may need."""
    source = source_of(ctx, False)
    manifests = filter(None, in_parallel(source, partial(_manifest_in, source), going))
    archived = {
        manifest.parts[0]
        for manifest in manifests
        if any(find_copy(store, prefix, manifest) for prefix in archive_prefixes(manifest))
    }
    if not archived:
        return []
    gone = set(_files_of(going))
    staying = [file for file in source.list() if file not in gone]
    takers = [*((ctx, file) for file in data_files(ctx, False, staying)), *sharers.takers(staying)]
    needed = {path for feed, file in takers for path in manifest_paths(feed, file.name)}
    return [f for f in archived - sharers.still_needed(list(archived)) if f.name not in needed]


def _copy(source: Store, store: Store, delivery: Delivery) -> bool:
    """Returns whether the archive holds the delivery. Other bytes there keep their name."""
    (plain, by_hash), files = archive_prefixes(delivery), delivery.stored_files
    if find_copy(store, plain, delivery) or find_copy(store, by_hash, delivery):
        return True
    places: list[tuple[str, Callable[[str, BinaryIO], object]]] = [(by_hash, store.write)]
    if not any(store.stat(file.name) for file in files):
        places.insert(0, (plain, store.create))  # another feed may yet take the name first
    for prefix, write in places:
        for file in files:
            with source.open(file.name, file.etag) as stream:
                write(prefix + file.name, stream)
        if find_copy(store, prefix, delivery):
            return True
    if is_there(source, files):
        name = one_line(delivery.file)
        raise ServiceError(f"The copy of {name} in {store.url()} differs from the file.")
    return False


def _may_grow(source: Store, delivery: Delivery) -> bool:
    def is_unfinished(file: StoredFile) -> bool:
        writing = source.is_being_written(file.name)
        is_recent = abs(time.time() - file.modified) < GRACE_SECONDS
        return writing or (is_recent and (writing is None or _ends_mid_line(source, file)))

    return bool(source.local_path("")) and any(map(is_unfinished, delivery.stored_files))


def _ends_mid_line(source: Store, file: StoredFile) -> bool:
    """Whether a text file lacks its last line end, as a copy that broke off does."""
    if not (file.size and file.name.lower().endswith(_TEXT)):
        return False
    with suppress(FileChanged), source.open(file.name) as stream:
        stream.seek(file.size - 1)
        return stream.read(1) not in b"\r\n\0\x1a"
    return False


def _mark_as_new(ctx: FeedContext, ids: Sequence[int]) -> None:
    deliveries = [ctx.state.deliveries[id].replace(etag="") for id in ids]
    ctx.log.commit(Entry(deliveries=deliveries))
