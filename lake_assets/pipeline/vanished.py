"""Notices a DMS `TRUNCATE`, whose only trace is that the table's files are deleted."""

from lake_assets.escaping import one_line
from lake_assets.pipeline.alerting import alert_once
from lake_assets.pipeline.arrival import source_of
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.raw import in_parallel
from lake_assets.pipeline.records import Delivery, digest


def alert_if_snapshot_vanished(lane: Lane) -> str | None:
    """Returns the alert's message, which is sent once for the same files."""
    if lane.settings.source.format != "dms":
        return None

    def is_gone(delivery: Delivery) -> bool:
        return not source_of(lane, delivery.apart).stat(delivery.stored_files[0].name)

    snapshot = [delivery for delivery in lane.state.having("loaded") if delivery.snapshot]
    found = in_parallel(source_of(lane, False), is_gone, snapshot)
    if not (gone := [delivery for delivery, went in zip(snapshot, found, strict=True) if went]):
        return None
    occasion = digest([delivery.id for delivery in gone])
    if lane.notes.get("missing") == occasion:
        return None
    message = (
        f"{lane.name}: {len(gone):,} of its snapshot files, such as {one_line(gone[0].file)}, "
        "have gone from the source. DMS deletes a table's files when the table is truncated or "
        "dropped, and their rows are still loaded here. If that is the cause, run "
        f"`{lane.feed.command('unload', '--missing')}`."
    )
    alert_once(lane, "missing", "its snapshot has gone from the source", message, occasion)
    return message
