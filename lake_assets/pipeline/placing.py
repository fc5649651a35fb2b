"""Moves committed files from staging to where readers see them."""

import json
from datetime import datetime
from functools import partial
from posixpath import basename

from lake_assets.engines.files import entry_number
from lake_assets.errors import FileChanged
from lake_assets.pipeline.lane import Entries, Lane
from lake_assets.pipeline.raw import in_parallel
from lake_assets.pipeline.records import Entry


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
            _write_results(lane, number, entry)
    staged = [file.name for file in store.list(lane.staging)]
    store.delete(name for name in staged if entry_number(name) <= entries[-1][0])


def _write_results(lane: Lane, number: int, entry: Entry) -> None:
    files = {delivery.id: delivery.file for delivery in entry.deliveries}
    lines = [
        json.dumps(record | {"file": files[id], "delivery": id}) + "\n"
        for id, records in entry.results.items()
        for record in records
    ]
    day = datetime.fromisoformat(entry.time).strftime("year=%Y/month=%m/day=%d")
    if lines:
        lane.store.write(f"dqresults/{day}/{lane.name}-{number:08}.json", "".join(lines).encode())
