"""The raw step: records each new file, and its hash, as a pending delivery."""

from collections.abc import Sequence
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
from lake_assets.pipeline.raw import Original, in_parallel, is_there, sha256_of
from lake_assets.pipeline.records import Delivery, Entry
from lake_assets.reading.cutting import in_runs

FILES_PER_ENTRY = 5000
BYTES_PER_TASK = 64 << 20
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
    originals = [(source_of(lane, arrival.apart), arrival.stored_files) for arrival in arrivals]
    tasks = list(in_runs(originals, lambda original: original[1], BYTES_PER_TASK))
    # A few small files are not worth starting a cluster for.
    run = lane.engine.map if sum(arrival.size for arrival in arrivals) > BYTES_PER_TASK else map
    hashes = [sha for some in run(_hash_all, tasks) for sha in some]
    if lane.settings.ordered and None in hashes:
        hashes = hashes[: hashes.index(None)]
    return [(arrival, sha) for arrival, sha in zip(arrivals, hashes, strict=False) if sha]


def _hash_all(originals: Sequence[Original]) -> list[str | None]:
    def hash_one(original: Original) -> str | None:
        return sha256_of(*original) or (MISNAMED if "\ufffd" in original[1][0].name else None)

    return in_parallel(originals[0][0], hash_one, originals)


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
            changed.append(last.but(etag=arrival.etag, parts=arrival.parts))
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
