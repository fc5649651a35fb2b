"""Moves committed files from staging to where readers see them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from posixpath import basename

from lake_assets.engines.files import entry_number
from lake_assets.errors import ConfigError, FileChanged
from lake_assets.pipeline.dqresults import write_results
from lake_assets.pipeline.lane import Entries, Lane
from lake_assets.pipeline.raw import in_parallel


def place_files(lane: Lane) -> None:
    lane.log.sync_mirror()
    lane.until_won(partial(lane.follow, "files", _place_files))


def lost_files_fault(lane: Lane) -> str | None:
    """Returns what to say if files that the ledger names are not in storage."""
    folders = (f"curated/{lane.name}", f"quarantine/{lane.name}", lane.staging)
    # Staging is listed first, since files move out of it.
    present = {basename(f.name) for folder in reversed(folders) for f in lane.store.list(folder)}
    lost = [name for name in lane.state.files if basename(name) not in present]
    lane.refresh()
    if not (lost := [name for name in lost if name in lane.state.files]):
        return None
    return (
        f"{lane.name} has lost {len(lost):,} of its curated or quarantined files, such as "
        f"{lane.store.url(lost[0])}. Restore them, or run `{lane.feed.command('rebuild')}`, "
        "which makes them again from the raw files."
    )


@contextmanager
def curated_files_needed(lane: Lane) -> Iterator[None]:
    """Turns the error for a file that is gone into one that says how to mend it."""
    try:
        yield
    except FileChanged:
        if fault := lost_files_fault(lane):
            raise ConfigError(fault) from None
        raise


def _place_files(lane: Lane, entries: Entries) -> None:
    store, live = lane.store, lane.state.files

    def place(name: str) -> None:
        # It has been placed already or, if it is lost, is missed by whatever needs it.
        with suppress(FileChanged):
            store.copy(f"{lane.staging}/{basename(name)}", name)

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
