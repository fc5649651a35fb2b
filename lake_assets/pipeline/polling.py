"""A sensor's look at a source: bounded, however many files lie there."""

import time
from dataclasses import dataclass
from itertools import chain, takewhile
from posixpath import basename, dirname

from lake_assets.pipeline.arrival import (
    MARKER,
    Arrival,
    finished,
    group_folders,
    roots,
    source_of,
    unseen,
    worth_a_look,
)
from lake_assets.pipeline.lane import Lane
from lake_assets.services.storage import Store, StoredFile

KEYS_PER_TICK = 100_000
SECONDS_PER_TICK = 20
EVENTS_PER_TICK = 100
LISTING_INTERVAL_WITH_QUEUE = 600


@dataclass
class Bookmark:
    """Where the last look ended. It only spreads the work: the ledger alone says what is new."""

    source_after: str = ""
    full_load_after: str = ""
    listed_at: float = 0

    @property
    def partway(self) -> bool:
        return bool(self.source_after or self.full_load_after)


def poll(lane: Lane, bookmark: Bookmark, settle: float) -> list[Arrival]:
    """Some of what is new in the source; over successive calls, all of it."""
    if url := lane.settings.source.queue:
        named, needs_listing = _from_events(lane, lane.services.queue(url).drain(EVENTS_PER_TICK))
        news = unseen(lane, named)
        if news or needs_listing:  # an event comes once, and the run that it starts may fail
            bookmark.listed_at = 0
        is_due = time.time() - bookmark.listed_at > LISTING_INTERVAL_WITH_QUEUE
        if news or not (is_due or bookmark.partway):
            return named
    arrivals = []
    for apart in roots(lane):
        field = "full_load_after" if apart else "source_after"
        found, resume = _next_stretch(lane, apart, getattr(bookmark, field))
        arrivals += found
        if not finished(lane, unseen(lane, found), settle):
            setattr(bookmark, field, resume)
    if not unseen(lane, arrivals):
        bookmark.listed_at = time.time()
    return arrivals


def glance(lane: Lane) -> list[Arrival]:
    """The first stretch of another sensor's source, leaving its queue and bookmark alone."""
    return [arrival for apart in roots(lane) for arrival in _next_stretch(lane, apart, "")[0]]


def _from_events(lane: Lane, urls: list[str]) -> tuple[list[Arrival], bool]:
    """An event is a hint: the object itself says how it stands now."""
    root, store = f"{lane.feed.source}/", source_of(lane, False)
    names = sorted({url.removeprefix(root) for url in urls if url.startswith(root)})
    files = [file for name in names if basename(name) != MARKER and (file := store.stat(name))]
    found = group_folders(lane, False, files)
    return found.arrivals, len(files) < len(urls) or bool(found.open_folders)


def _next_stretch(lane: Lane, apart: bool, after: str) -> tuple[list[Arrival], str]:
    """What comes after that name, and the name to go on from: empty at the end."""
    store, deadline = source_of(lane, apart), time.monotonic() + SECONDS_PER_TICK
    listing = store.list(start_after=after)
    files: list[StoredFile] = []
    resume = ""
    for file in listing:
        files.append(file)
        if len(files) >= KEYS_PER_TICK or time.monotonic() > deadline:
            resume = file.name
            break
    # A folder's marker may lie in another stretch than its files.
    markers = {name: _markers_above(store, name) for name in (after, resume) if name}
    if markers.get(resume) and (folder := dirname(resume)):  # one delivery: never cut it
        files += takewhile(lambda file: dirname(file.name) == folder, listing)
        resume = files[-1].name
    files += chain.from_iterable(markers.values())
    found = group_folders(lane, apart, files, known_too=False)
    return worth_a_look(lane, found.arrivals), resume


def _markers_above(store: Store, name: str) -> list[StoredFile]:
    folders = name.split("/")[:-1]
    names = ["/".join([*folders[:depth], MARKER]) for depth in range(len(folders) + 1)]
    return [marker for marker in map(store.stat, names) if marker]
