"""A file that loaded while its copy was paused, and has grown since.

What loaded is called the stub. Its rows are taken back, as if it had never come.
"""

from lake_assets.errors import FileChanged
from lake_assets.pipeline import advice
from lake_assets.pipeline.arrival import Arrival, source_of
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.raw import sha256_of_start
from lake_assets.pipeline.records import Delivery, Entry
from lake_assets.pipeline.retiring import retire


def extended_by(lane: Lane, arrival: Arrival) -> int | None:
    """Returns the id of the stub that a file begins with, or 0. None if it changed meanwhile."""
    last = lane.state.latest.get(arrival.path)
    if last is None or arrival.parts or arrival.size <= last.size:
        return 0
    candidates = [last] if last.state == "loaded" or last.extends else []
    if last.state != "loaded":  # a copy that started again may have come in between
        candidates += [d for d in lane.state.having("loaded") if d.path == arrival.path][-1:]
    store, (file,) = source_of(lane, arrival.apart), arrival.stored_files
    try:
        for stub in candidates:
            if stub.size < file.size and sha256_of_start(store, file, stub.size) == stub.sha256:
                return stub.id
    except FileChanged:
        return None
    return 0


def without_stubs(lane: Lane, deliveries: list[Delivery]) -> Entry:
    """Returns an entry of these deliveries that also unloads the stubs which they complete."""
    state, entry = lane.state, Entry()
    completed = [
        (state.deliveries[d.extends], d) for d in deliveries if d.state == "pending" and d.extends
    ]
    stubs = {stub: whole for stub, whole in completed if stub.state == "loaded"}
    undone = []
    for stub, whole in stubs.items():
        undone.append(stub.superseded_by(whole.id).but(loaded_at=""))
        undone += [d.but(state="pending", related=0) for d in _judged_against(lane, stub)]
    entry.deliveries = list({d.id: d for d in undone + deliveries}.values())
    retire(state, entry, [stub.id for stub in stubs])
    return entry


def _judged_against(lane: Lane, stub: Delivery) -> list[Delivery]:
    """Returns the deliveries that may have been held, or left out, because of the stub."""
    state = lane.state
    held = [
        d
        for d in state.having("held")
        if d.judged >= stub.judged and d.feed_file == lane.fingerprint
    ]
    outdated = [
        d
        for d in state.having("superseded")
        if d.related == stub.id and not d.loaded_at and state.latest[d.path] is d
    ]
    return held + outdated + advice.copies_of(state, stub)
