"""The raw step: records each new file, and its hash, as a pending delivery."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from lake_assets.pipeline.arrival import (
    Arrival,
    identity_of,
    is_snapshot,
    place_of,
    source_of,
    unseen,
    versions_of,
)
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.raw import in_parallel, is_there, sha256_of
from lake_assets.pipeline.records import Delivery, Entry

FILES_PER_ENTRY = 5000
MISNAMED = "misnamed"
"""In place of the hash of a file whose name is not UTF-8."""


def register(lane: Lane, arrivals: Sequence[Arrival], settle: float = 0) -> None:
    new = unseen(lane, arrivals, settle)
    for start in range(0, len(new), FILES_PER_ENTRY):
        some = new[start : start + FILES_PER_ENTRY]
        hashed = hash_arrivals(lane, some)
        lane.until_won(partial(_commit, lane, hashed, lane.state.head))
        if lane.settings.ordered and len(hashed) < len(some):
            return


def _commit(lane: Lane, hashed: Sequence[tuple[Arrival, str]], hashed_at: int) -> None:
    if lane.state.head > hashed_at:
        # Another run may have recorded a later version than this one hashed.
        hashed = [
            (a, sha) for a, sha in hashed if is_there(source_of(lane, a.apart), a.stored_files)
        ]
    if deliveries := as_deliveries(lane, hashed):
        lane.log.commit(Entry(deliveries=deliveries))


def hash_arrivals(lane: Lane, arrivals: Sequence[Arrival]) -> list[tuple[Arrival, str]]:
    """Leaves out a file that is still changing and, in an ordered feed, all that follow it."""

    def hash_one(arrival: Arrival) -> str | None:
        found = sha256_of(source_of(lane, arrival.apart), arrival.stored_files)
        return found or (MISNAMED if "\ufffd" in arrival.stored_files[0].name else None)

    hashes = in_parallel(source_of(lane, False), hash_one, arrivals)
    if lane.settings.ordered and None in hashes:
        hashes = hashes[: hashes.index(None)]
    return [(arrival, sha) for arrival, sha in zip(arrivals, hashes, strict=False) if sha]


def as_deliveries(lane: Lane, hashed: Sequence[tuple[Arrival, str]]) -> list[Delivery]:
    """New deliveries, and the old ones that they touch or supersede."""
    state, settings = lane.state, lane.settings
    versions = versions_of(settings, state, [arrival for arrival, _ in hashed])
    places = {
        identity_of(settings, d): d.place
        for d in versions
        if d.state in ("loaded", "held", "pending")
    }
    changed: list[Delivery] = []
    id = len(state.deliveries)
    for arrival, sha256 in hashed:
        last = state.latest.get(arrival.path)
        if arrival.is_version(last):
            continue
        if last and last.sha256 == sha256:
            changed.append(replace(last, etag=arrival.etag, parts=arrival.parts))
            continue
        id += 1
        if last and last.state in ("held", "pending") and not last.again:
            changed.append(last.superseded_by(id))
        changed.append(
            Delivery(
                id=id,
                sha256=sha256,
                place=places.setdefault(
                    identity_of(settings, arrival), place_of(settings, arrival)
                ),
                state="pending",
                snapshot=is_snapshot(settings, arrival),
                **arrival._asdict(),
            )
        )
    return changed
