"""Notices a DMS `TRUNCATE`, whose only trace is that the table's files are deleted."""

import logging

from lake_assets.escaping import one_line
from lake_assets.ledger import checkpoints
from lake_assets.ledger.entries import Delivery, digest
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.listing import source_of
from lake_assets.pipeline.discover.originals import find_copy, find_original
from lake_assets.pipeline.notify.alerts import alert_once
from lake_assets.pipeline.parallel import in_parallel


def alert_if_full_load_is_gone(ctx: FeedContext) -> None:
    """Warns and alerts, once for the same files. It must come before new files are recorded."""
    if ctx.settings.source.format != "dms":
        return

    def is_gone(delivery: Delivery) -> bool:
        return not source_of(ctx, delivery.in_full_load_dir).stat(delivery.stored_files[0].name)

    snapshot = [delivery for delivery in ctx.state.having("loaded") if delivery.is_full_load]
    found = in_parallel(source_of(ctx, False), is_gone, snapshot)
    if not (gone := [delivery for delivery, went in zip(snapshot, found, strict=True) if went]):
        return
    occasion = digest([delivery.id for delivery in gone])
    if ctx.checkpoints[checkpoints.last_alert("missing")] == occasion:
        return
    ctx.checkpoints[checkpoints.LAST_BEFORE_TRUNCATE] = len(ctx.state.deliveries)
    message = (
        f"{ctx.name}: {len(gone):,} of its full-load files, such as {one_line(gone[0].file)}, "
        "have gone from the source. DMS deletes a table's files when the table is truncated or "
        "dropped, and their rows are still loaded here. If that is the cause, run "
        f"`{ctx.feed.command('unload', '--missing')}`."
    )
    logging.getLogger("lake_assets").warning("%s", message)
    alert_once(ctx, "missing", "its full load has gone from the source", message, occasion)


def is_missing(ctx: FeedContext, delivery: Delivery) -> bool:
    """Whether a delivery's file is gone or, though archived, came before a truncation."""
    if delivery.id <= ctx.checkpoints[checkpoints.LAST_BEFORE_TRUNCATE]:
        return not find_copy(source_of(ctx, delivery.in_full_load_dir), "", delivery)
    return not find_original(ctx, delivery)
