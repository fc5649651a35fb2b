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
)
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.raw import in_parallel, is_there, sha256_of
from lake_assets.pipeline.records import Delivery, Entry
from lake_assets.services.storage import StoredFile

FILES_PER_ENTRY = 5000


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
        hashed = [(a, sha) for a, sha in hashed if is_there(source_of(lane, a.apart), _files(a))]
    if deliveries := as_deliveries(lane, hashed):
        lane.log.commit(Entry(deliveries=deliveries))


def _files(arrival: Arrival) -> Sequence[StoredFile]:
    return arrival.parts or [StoredFile(*arrival[:4])]


def hash_arrivals(lane: Lane, arrivals: Sequence[Arrival]) -> list[tuple[Arrival, str]]:
    """Leaves out a file that is still changing and, in an ordered feed, all that follow it."""
    hashes = in_parallel(
        source_of(lane, False), lambda a: sha256_of(source_of(lane, a.apart), _files(a)), arrivals
    )
    if lane.settings.ordered and None in hashes:
        hashes = hashes[: hashes.index(None)]
    return [(arrival, sha) for arrival, sha in zip(arrivals, hashes, strict=False) if sha]


def as_deliveries(lane: Lane, hashed: Sequence[tuple[Arrival, str]]) -> list[Delivery]:
    """New deliveries, and the old ones that they touch or supersede."""
    state, settings = lane.state, lane.settings
    latest = state.latest_by_path()
    places = {identity_of(settings, d): d.place for d in state.having("loaded", "held", "pending")}
    changed: list[Delivery] = []
    id = len(state.deliveries)
    for arrival, sha256 in hashed:
        last = latest.get(arrival.path)
        if arrival.is_version(last):
            continue
        unhashed = last and last.state == "skipped" and last.size == arrival.size
        if last and (last.sha256 == sha256 or (unhashed and not last.sha256)):
            changed.append(replace(last, etag=arrival.etag, parts=arrival.parts))
            continue
        id += 1
        if last and last.state in ("held", "pending"):
            changed.append(replace(last, state="superseded", related=id, reasons=(), again=None))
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
