"""The raw step: records each new file, and its hash, as a pending delivery."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from lake_assets.pipeline.arrival import (
    Arrival,
    finished,
    identity_of,
    is_snapshot,
    place_of,
    source_of,
    unseen,
    versions_of,
)
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.placing import place_files
from lake_assets.pipeline.raw import MISNAMED, Original, in_parallel, is_there, sha256_of
from lake_assets.pipeline.records import Delivery, Entry
from lake_assets.pipeline.resuming import extended_by, without_stubs
from lake_assets.pipeline.retiring import commit_retiring
from lake_assets.reading.cutting import in_runs

FILES_PER_ENTRY = 5000
BYTES_PER_TASK = 64 << 20


class Hashed(NamedTuple):
    """A new file that has been read once."""

    arrival: Arrival
    sha256: str
    extends: int
    """The delivery whose bytes it begins with, or 0."""


def register(lane: Lane, arrivals: Sequence[Arrival], settle: float = 0) -> None:
    new = finished(lane, unseen(lane, arrivals), settle)
    for start in range(0, len(new), FILES_PER_ENTRY):
        some = new[start : start + FILES_PER_ENTRY]
        hashed = hash_arrivals(lane, some)
        lane.until_won(partial(_commit, lane, hashed, lane.state.head))
        if lane.settings.ordered and len(hashed) < len(some):
            return


def _commit(lane: Lane, hashed: Sequence[Hashed], hashed_at: int) -> None:
    place_files(lane)
    if lane.state.head > hashed_at:
        # Another run may have recorded a later version than this one hashed.
        hashed = [
            h for h in hashed if is_there(source_of(lane, h.arrival.apart), h.arrival.stored_files)
        ]
    if (entry := registration(lane, hashed)).deliveries:
        commit_retiring(lane, entry)


def hash_arrivals(lane: Lane, arrivals: Sequence[Arrival]) -> list[Hashed]:
    """Leaves out a file that is still changing and, in an ordered feed, all that follow it."""
    originals = [(source_of(lane, arrival.apart), arrival.stored_files) for arrival in arrivals]
    tasks = list(in_runs(originals, lambda original: original[1], BYTES_PER_TASK))
    # A few small files are not worth starting a cluster for.
    run = lane.engine.map if sum(arrival.size for arrival in arrivals) > BYTES_PER_TASK else map
    hashes = [sha for some in run(_hash_all, tasks) for sha in some]
    hashed = []
    for arrival, sha256 in zip(arrivals, hashes, strict=True):
        if sha256 and (extends := extended_by(lane, arrival)) is not None:
            hashed.append(Hashed(arrival, sha256, extends))
        elif lane.settings.ordered:
            break
    return hashed


def _hash_all(originals: Sequence[Original]) -> list[str | None]:
    def hash_one(original: Original) -> str | None:
        return sha256_of(*original) or (MISNAMED if "\ufffd" in original[1][0].name else None)

    return in_parallel(originals[0][0], hash_one, originals)


def registration(lane: Lane, hashed: Sequence[Hashed]) -> Entry:
    """Returns the entry of the new deliveries, and of the old ones that they touch or replace."""
    state, settings = lane.state, lane.settings
    versions = versions_of(settings, state, [each.arrival for each in hashed])
    places = {
        identity_of(settings, d): d.place
        for d in versions
        if d.state in ("loaded", "held", "pending")
    }
    changed: list[Delivery] = []
    id = len(state.deliveries)
    for arrival, sha256, extends in hashed:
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
                extends=extends,
                **arrival._asdict(),
            )
        )
    return without_stubs(lane, changed)
