"""Notices a DMS `TRUNCATE`, whose only trace is that the table's files are deleted."""

from lake_assets.escaping import one_line
from lake_assets.ledger import checkpoints
from lake_assets.ledger.entries import Delivery, digest
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.listing import source_of
from lake_assets.pipeline.notify.alerts import alert_once
from lake_assets.pipeline.parallel import in_parallel


def alert_if_snapshot_vanished(ctx: FeedContext) -> str | None:
    """Returns the alert's message, which is sent once for the same files."""
    if ctx.settings.source.format != "dms":
        return None

    def is_gone(delivery: Delivery) -> bool:
        return not source_of(ctx, delivery.in_full_load_dir).stat(delivery.stored_files[0].name)

    snapshot = [delivery for delivery in ctx.state.having("loaded") if delivery.is_full_load]
    found = in_parallel(source_of(ctx, False), is_gone, snapshot)
    if not (gone := [delivery for delivery, went in zip(snapshot, found, strict=True) if went]):
        return None
    occasion = digest([delivery.id for delivery in gone])
    if ctx.checkpoints[checkpoints.last_alert("missing")] == occasion:
        return None
    message = (
        f"{ctx.name}: {len(gone):,} of its snapshot files, such as {one_line(gone[0].file)}, "
        "have gone from the source. DMS deletes a table's files when the table is truncated or "
        "dropped, and their rows are still loaded here. If that is the cause, run "
        f"`{ctx.feed.command('unload', '--missing')}`."
    )
    alert_once(ctx, "missing", "its snapshot has gone from the source", message, occasion)
    return message
