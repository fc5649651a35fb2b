"""After a mask changes, erases what the ledger and the rule results said of the rows' values.

Any rule or bad row may have quoted any column, so every detail goes. Verdicts stay.
"""

from dataclasses import replace
from typing import Any

from lake_assets.pipeline.dqresults import write_results
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.log import encode
from lake_assets.pipeline.records import Delivery, Entry

ERASED = "the details were erased when a mask changed"


def without_details(delivery: Delivery) -> Delivery:
    reasons = [
        replace(r, message=f"{r.subject}: {ERASED}") if r.kind == "quality" and r.subject else r
        for r in delivery.reasons
    ]
    return delivery.but(reasons=tuple(reasons))


def forget_values(lane: Lane) -> None:
    """The purging entry itself drops all of this from the state, so replay ends as it did."""
    ledger = lane.services.ledger
    for number, entry in lane.log.since(0):
        if number >= lane.state.purged_at:
            break
        if (bare := _without_values(entry)) != entry:
            write_results(lane, number, bare)
            lane.log.overwrite(number, bare)
    ledger.save_snapshot(lane.name, encode(lane.state))


def _without_values(entry: Entry) -> Entry:
    return replace(
        entry,
        deliveries=[without_details(delivery) for delivery in entry.deliveries],
        added=[replace(file, bounds={}) for file in entry.added],
        results={id: list(map(_verdict_only, records)) for id, records in entry.results.items()},
        observed={},
        notices=[
            replace(notice, lines=(ERASED,)) if notice.event in ("held", "quarantined") else notice
            for notice in entry.notices
        ],
    )


def _verdict_only(record: dict[str, Any]) -> dict[str, Any]:
    return record | {"failureReason": record["failureReason"] and ERASED, "evaluatedMetrics": {}}
