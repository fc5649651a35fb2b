"""Reads each delivery's manifest, and checks its checksums, before any row is read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from posixpath import dirname

from lake_assets.errors import Unreadable
from lake_assets.escaping import one_line
from lake_assets.ledger.entries import Delivery
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.listing import source_of
from lake_assets.pipeline.discover.manifests import find_beside, manifest_paths
from lake_assets.pipeline.discover.originals import find_original, manifest_as_delivery
from lake_assets.reading.inputs import Input, RawFile
from lake_assets.reading.manifests.checksums import verify_checksums
from lake_assets.reading.manifests.parsing import as_table, read_manifests

_Job = tuple[Input, RawFile | None, str | None, str | None]
"""An input, the manifest beside it, the cause to give if it has none, and its folder if any."""


def with_manifests(
    ctx: FeedContext, deliveries: Sequence[Delivery], inputs: Sequence[Input]
) -> tuple[list[Input], dict[int, str]]:
    """Returns the inputs that may be read, each with its manifest; and by id why others may not."""
    source = ctx.settings.source
    if not source.manifest:
        return list(inputs), {}
    jobs = [
        (input, _beside(ctx, delivery), _if_missing(ctx, delivery), _folder(delivery))
        for delivery, input in zip(deliveries, inputs, strict=True)
    ]
    is_used = source.checksum != "none" or "manifest" in ctx.feed.rules_text.lower()
    results = ctx.engine.map(partial(_read, source.checksum, is_used), jobs)
    refused = {i.id: r for i, r in zip(inputs, results, strict=True) if isinstance(r, str)}
    return [result for result in results if isinstance(result, Input)], refused


def _beside(ctx: FeedContext, delivery: Delivery) -> RawFile | None:
    """Returns the manifest that came with a delivery or, if that is gone, today's."""
    recorded = manifest_as_delivery(delivery)
    if original := recorded and find_original(ctx, recorded):
        store, file = original[0], original[1][0]
    elif found := find_beside(
        ctx, store := source_of(ctx, delivery.in_full_load_dir), delivery.file, bool(delivery.parts)
    ):
        file = found
    else:
        return None
    return RawFile(file.name, file.size, partial(store.open, file.name, file.etag))


def _folder(delivery: Delivery) -> str | None:
    return delivery.file if delivery.parts else None


def _if_missing(ctx: FeedContext, delivery: Delivery) -> str | None:
    if delivery.replay_reason and not delivery.manifest:
        return None  # it may have loaded before the feed had manifests
    name = one_line(manifest_paths(ctx, delivery.file)[0])
    return f"its manifest {name} is neither beside it nor inside it; put it there, and retry"


def _read(checksum_field: str | None, is_used: bool, job: _Job) -> Input | str:
    source, beside, if_missing, folder = job
    try:
        if not (found := read_manifests(source, beside)):
            return if_missing or source
        if not is_used:
            return source
        manifest = as_table(found, source.settings)
        is_inside = beside is None or dirname(beside.name) == folder
        is_own = is_inside or "{" in (source.settings.manifest or "")
        verify_checksums(source, manifest, checksum_field, is_own, folder is not None)
    except Unreadable as error:
        return str(error)
    return replace(source, manifest=manifest)
