"""Makes a feed's tables again, from its raw files and the decisions on record."""

from functools import partial

from lake_assets.config.loading import MASK_KEY
from lake_assets.errors import ConfigError
from lake_assets.escaping import one_line
from lake_assets.pipeline.arrival import identity_of, is_snapshot, place_of, source_of
from lake_assets.pipeline.decide import Proposal, restored
from lake_assets.pipeline.forgetting import without_details
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.meaning import (
    are_of_reading,
    edits,
    meaning_today,
    require_same_meaning,
    unrecorded_meaning,
)
from lake_assets.pipeline.raw import find_original, in_parallel
from lake_assets.pipeline.records import Delivery, Entry, Shape


def propose_table_rebuild(lane: Lane) -> Proposal:
    require_same_meaning(lane)
    line = "The Delta and warehouse tables will be made again from the curated files."
    return Proposal("rebuild", Entry(rewrite=bool(lane.state.changed_at)), [line])


def propose_keeping_rows(lane: Lane) -> Proposal:
    changed = edits(lane)
    if not are_of_reading(changed):
        require_same_meaning(lane)
    lines = ["The loaded rows will stay as they are. Only later files will be read differently:"]
    lines += [f"  {edit}" for edit in changed.values()]
    return Proposal("rebuild", unrecorded_meaning(lane) or Entry(), lines, whole_feed=True)


def propose_rebuild(lane: Lane) -> Proposal:
    state = lane.state
    loaded = sorted(state.having("loaded"), key=lambda delivery: delivery.rank)
    originals = in_parallel(source_of(lane, False), partial(find_original, lane), loaded)
    gone = {d.id: d for d, original in zip(loaded, originals, strict=True) if not original}
    # A table that each delivery replaces needs only the last.
    only_last = lane.settings.load == state.shape.meaning.get("load") == "replace"
    if needed := [d for d in gone.values() if not only_last or d is loaded[-1]]:
        names = ", ".join(f"{one_line(d.file)} (#{d.id})" for d in needed[:10])
        raise ConfigError(
            f"{lane.name} cannot be rebuilt: {len(needed):,} of its originals are gone or changed: "
            f"{names}. Put them back, or give up their rows: {lane.feed.command('unload', 'FILE')}"
        )
    deliveries = [
        d.but(state="superseded") if d.id in gone else restored(lane, d, "rebuild") for d in loaded
    ]
    changed = edits(lane)
    misplaced = any(d.snapshot != is_snapshot(lane.settings, d) for d in loaded)
    if misplaced or changed.keys() & {"source.order", "source.format"}:
        deliveries = _placed_again(lane, deliveries + state.having("held", "pending"))
    if purge := any(key == MASK_KEY or key.startswith("mask.") for key in changed):
        detailed = [d for d in state.deliveries.values() if without_details(d) != d]
        deliveries = list({d.id: without_details(d) for d in detailed + deliveries}.values())
    earlier = state.shape.known_types
    entry = Entry(
        deliveries=deliveries,
        removed=list(state.files),
        retired=[delivery.id for delivery in loaded],
        shape=Shape(meaning=meaning_today(lane.feed, state), earlier=earlier)
        if state.changed_at
        else None,
        rewrite=bool(state.changed_at),
        purge=purge,
    )
    lines = [f"The tables will be replaced. Deliveries to read again: {len(loaded) - len(gone):,}."]
    lines += [f"  {edit}" for edit in changed.values()]
    if entry.purge:
        lines.append(
            "A mask has changed, so the tables' earlier versions will be erased, and with them "
            "earlier rule metrics and the Dagster runs that this feed was part of."
        )
    return Proposal("rebuild", entry, lines, whole_feed=True)


def _placed_again(lane: Lane, deliveries: list[Delivery]) -> list[Delivery]:
    settings, places = lane.settings, {}
    for first in sorted(deliveries, key=lambda delivery: delivery.id, reverse=True):
        places[identity_of(settings, first)] = place_of(settings, first)
    return [
        d.but(place=places[identity_of(settings, d)], snapshot=is_snapshot(settings, d))
        for d in deliveries
    ]
