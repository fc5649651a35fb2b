"""Commits an entry that takes loaded rows back."""

from dataclasses import replace

from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import Entry
from lake_assets.pipeline.staging import rewrite_loaded_files
from lake_assets.pipeline.state import State


def retire(state: State, entry: Entry, ids: list[int]) -> None:
    """Adds deliveries to those that the entry unloads. With the last, the agreed schema goes."""
    entry.retired += ids
    if ids and {delivery.id for delivery in state.having("loaded")} <= {*ids}:
        entry.shape = replace(state.shape, agreed=(), earlier={})


def commit_retiring(lane: Lane, entry: Entry) -> None:
    """Commits the entry, with the files that hold its retired rows written again without them."""
    if entry.removed or not entry.retired:
        lane.log.commit(entry)
        return
    with lane.scratch():
        rewrite_loaded_files(lane, entry)
        lane.keep_staged()
        lane.log.commit(entry)
