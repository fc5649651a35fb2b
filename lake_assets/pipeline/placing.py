"""Moves committed files from staging to where readers see them."""

from functools import partial
from posixpath import basename

from lake_assets.engines.files import entry_number
from lake_assets.errors import FileChanged
from lake_assets.pipeline.dqresults import write_results
from lake_assets.pipeline.lane import Entries, Lane
from lake_assets.pipeline.raw import in_parallel


def place_files(lane: Lane) -> None:
    lane.until_won(partial(lane.follow, "files", _place_files))


def _place_files(lane: Lane, entries: Entries) -> None:
    store, live = lane.store, lane.state.files

    def place(name: str) -> None:
        try:
            store.copy(f"{lane.staging}/{basename(name)}", name)
        except FileChanged:
            if not store.stat(name):
                raise

    added = [file.name for _, entry in entries for file in entry.added if file.name in live]
    store.delete(name for _, entry in entries for name in entry.removed)
    in_parallel(store, place, added)
    if added and lane.log.refresh():
        # Another run may have removed, in the meantime, what was just put in place.
        store.delete(name for name in added if name not in live)
    for number, entry in entries:
        if entry.results:
            write_results(lane, number, entry)
    if any(entry.purge for _, entry in entries):
        from lake_assets.pipeline.forgetting import forget_values

        forget_values(lane)
    staged = [file.name for file in store.list(lane.staging)]
    store.delete(name for name in staged if entry_number(name) <= entries[-1][0])
