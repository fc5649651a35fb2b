"""A file that loaded while its copy was paused, and has grown since.

What loaded is called the stub. Its rows are taken back, as if it had never come.
"""

from lake_assets.errors import FileChanged
from lake_assets.ledger.entries import Delivery, Entry
from lake_assets.pipeline.commit.unloading import retire
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.listing import Arrival, source_of
from lake_assets.pipeline.discover.originals import sha256_of_start
from lake_assets.pipeline.review import advice


def extended_by(ctx: FeedContext, arrival: Arrival) -> int | None:
    """Returns the id of the stub that a file begins with, or 0. None if it changed meanwhile."""
    last = ctx.state.latest.get(arrival.path)
    if last is None or arrival.parts or arrival.size <= last.size:
        return 0
    candidates = [last] if last.state == "loaded" or last.extends else []
    if last.state != "loaded":  # a copy that started again may have come in between
        candidates += [d for d in ctx.state.having("loaded") if d.path == arrival.path][-1:]
    store, (file,) = source_of(ctx, arrival.in_full_load_dir), arrival.stored_files
    try:
        for stub in candidates:
            if stub.size < file.size and sha256_of_start(store, file, stub.size) == stub.sha256:
                return stub.id
    except FileChanged:
        return None
    return 0


def without_stubs(ctx: FeedContext, deliveries: list[Delivery]) -> Entry:
    """Returns an entry of these deliveries that also unloads the stubs which they complete."""
    state, entry = ctx.state, Entry()
    completed = [
        (state.deliveries[d.extends], d) for d in deliveries if d.state == "pending" and d.extends
    ]
    stubs = {stub: whole for stub, whole in completed if stub.state == "loaded"}
    undone = []
    for stub, whole in stubs.items():
        undone.append(stub.superseded_by(whole.id).replace(loaded_at=""))
        undone += [d.replace(state="pending", related=0) for d in _judged_against(ctx, stub)]
    entry.deliveries = list({d.id: d for d in undone + deliveries}.values())
    retire(state, entry, [stub.id for stub in stubs])
    return entry


def _judged_against(ctx: FeedContext, stub: Delivery) -> list[Delivery]:
    """Returns the deliveries that may have been held, or left out, because of the stub."""
    state = ctx.state
    held = [
        d
        for d in state.having("held")
        if d.results_entry >= stub.results_entry and d.fingerprint == ctx.fingerprint
    ]
    outdated = [
        d
        for d in state.having("superseded")
        if d.related == stub.id and not d.loaded_at and state.latest[d.path] is d
    ]
    return held + outdated + advice.copies_of(state, stub)
