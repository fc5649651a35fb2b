"""A sensor's look at a source: bounded, however many files lie there."""

import time
from dataclasses import dataclass
from itertools import islice
from posixpath import basename, dirname

from lake_assets.pipeline.arrival import MARKER, Arrival, group_folders, roots, source_of, unseen
from lake_assets.pipeline.lane import Lane
from lake_assets.services.storage import StoredFile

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


def poll(lane: Lane, bookmark: Bookmark, settle: float) -> list[Arrival]:
    """Some of what lies in the source; over successive calls, all of it."""
    if url := lane.settings.source.queue:
        named, needs_listing = _from_events(lane, lane.services.queue(url).drain(EVENTS_PER_TICK))
        partway = bookmark.source_after or bookmark.full_load_after
        if needs_listing:
            bookmark.listed_at = 0
        if unseen(lane, named) or not (
            partway or time.time() - bookmark.listed_at > LISTING_INTERVAL_WITH_QUEUE
        ):
            return named
    arrivals = []
    for apart in roots(lane):
        field = "full_load_after" if apart else "source_after"
        files, resume = _next_stretch(lane, apart, getattr(bookmark, field))
        found = group_folders(lane, apart, files).arrivals
        arrivals += found
        if not unseen(lane, found, settle):
            setattr(bookmark, field, resume)
    if not unseen(lane, arrivals):
        bookmark.listed_at = time.time()
    return arrivals


def _from_events(lane: Lane, urls: list[str]) -> tuple[list[Arrival], bool]:
    """An event is a hint: the object itself says how it stands now."""
    root, store = f"{lane.feed.source}/", source_of(lane, False)
    names = sorted({url.removeprefix(root) for url in urls if url.startswith(root)})
    files = [file for name in names if basename(name) != MARKER and (file := store.stat(name))]
    arrivals = group_folders(lane, False, files).arrivals
    return arrivals, len(files) < len(urls)


def _next_stretch(lane: Lane, apart: bool, after: str) -> tuple[list[StoredFile], str]:
    listing, deadline = (
        source_of(lane, apart).list(start_after=after),
        time.monotonic() + SECONDS_PER_TICK,
    )
    files: list[StoredFile] = []
    while len(files) < KEYS_PER_TICK and time.monotonic() < deadline:
        if not (page := list(islice(listing, min(1000, KEYS_PER_TICK)))):
            return files, ""
        files += page
    # A folder may be one delivery, so a stretch ends between folders where it can.
    last_folder = dirname(files[-1].name)
    whole = [file for file in files if dirname(file.name) != last_folder] if last_folder else []
    if whole and len(whole) > len(files) // 2 and whole == files[: len(whole)]:
        files = whole
    return files, files[-1].name
