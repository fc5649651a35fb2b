"""How a feed stands, in the shape that `run --json` and `status --json` print."""

from collections.abc import Sequence
from typing import Any

from lake_assets.config.loading import Feed
from lake_assets.pipeline import advice
from lake_assets.pipeline.arrival import Listing, unseen
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import Delivery
from lake_assets.pipeline.standing import blocker
from lake_assets.pipeline.state import State


def feed_status(lane: Lane, state: State, listing: Listing | None = None) -> dict[str, Any]:
    """With a listing, files that no run has seen yet are shown too, without an id."""
    deliveries = [delivery_status(lane.feed, d) for d in state.deliveries.values()]
    if held := blocker(lane.settings, state):
        for delivery in state.having("pending"):
            if delivery.rank > held.rank:
                deliveries[delivery.id - 1]["waits_for"] = held.file
    if listing:
        new = [arrival.file for arrival in unseen(lane, listing.arrivals)]
        deliveries += _unrecorded(new, "the next run") + _unrecorded(
            listing.open_folders, "_SUCCESS"
        )
    return {"deliveries": deliveries, "rebuilding": state.rebuilding}


def delivery_status(feed: Feed, delivery: Delivery) -> dict[str, Any]:
    reasons = () if delivery.state == "pending" else delivery.reasons
    return {
        "id": delivery.id,
        "file": delivery.file,
        "state": delivery.state,
        "rows": delivery.rows,
        "quarantined": delivery.quarantined,
        "filtered": delivery.filtered,
        "loaded": delivery.loaded,
        "reasons": reasons and [{"kind": r.kind, "message": r.message} for r in reasons],
        "changes": delivery.changes and [change.to_json() for change in delivery.changes],
        "why": reasons and advice.explain(delivery),
        "next": advice.next_steps(feed, delivery),
    }


def _unrecorded(files: Sequence[str], waits_for: str) -> list[dict[str, Any]]:
    counts = dict.fromkeys(("rows", "quarantined", "filtered", "loaded"), 0)
    rest = {"reasons": [], "changes": [], "why": [], "next": [], "waits_for": waits_for}
    return [{"id": None, "file": file, "state": "pending", **counts, **rest} for file in files]
