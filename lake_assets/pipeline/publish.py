"""The Delta step: brings a feed's tables up to the log, from the curated files alone."""

from functools import partial

import polars as pl

from lake_assets.engines.files import DataFile
from lake_assets.engines.merge import Keys, Merge, TableWriter
from lake_assets.engines.parquet import Writer
from lake_assets.engines.ranking import Ranking
from lake_assets.errors import ConfigError
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.meaning import PARTIAL_ROWS, require_same_meaning
from lake_assets.pipeline.placing import curated_files_needed, place_files
from lake_assets.pipeline.positions import reached_by_delta
from lake_assets.pipeline.tables import delta_folder, delta_mark, table_columns
from lake_assets.schema.names import DELIVERY


def publish(lane: Lane) -> None:
    require_same_meaning(lane)
    if lane.state.changed_at and not lane.state.rebuilding:
        lane.services.claim_storage()
        with curated_files_needed(lane):
            lane.until_won(partial(_publish, lane))


def _publish(lane: Lane) -> None:
    place_files(lane)
    lane.log.sync_mirror()
    if lane.state.rebuilding:
        return
    require_same_meaning(lane)
    if unfinished := lane.notes.get("erasing"):
        _erase(lane, unfinished)
    with lane.scratch():
        tables = [_catch_up(lane, name) for name in lane.feed.tables]
    purged_at = lane.state.purged_at
    if int(lane.notes.get("purged", 0)) < purged_at:
        for table in tables:
            table.purge(purged_at)
        if lane.feed.history_table not in (*lane.feed.tables, *lane.services.project.feed_names):
            _erase(lane, lane.feed.history_table)
        lane.note(purged=str(purged_at))
    lane.note(delta=delta_mark(lane))


def _erase(lane: Lane, table: str) -> None:
    lane.note(erasing=table)
    lane.store.delete([file.name for file in lane.store.list(delta_folder(table))])
    lane.note(erasing=None)


def retired_since(lane: Lane, position: int, writer: TableWriter) -> Keys:
    """In an append feed, `_delivery` is the key of what must go."""
    ids = [id for id, entry in lane.state.retired_at.items() if entry > position]
    staged = [lane.staging_writer().write(pl.DataFrame({DELIVERY: ids}))] if ids else []
    return Keys(writer, [DELIVERY], staged)


def _catch_up(lane: Lane, name: str) -> DeltaTable:
    state, table = lane.state, DeltaTable(lane.store, name)
    columns = table_columns(lane, name)
    partition_by = lane.settings.partition_by if state.shape.agreed else ()
    if unknown := [column for column in partition_by if column not in state.shape.stored]:
        raise ConfigError(f"{lane.feed.label}: partition_by: there is no column {unknown[0]}.")
    after = reached_by_delta(lane, table)
    same_layout = table.exists and table.partition_by == partition_by
    if same_layout and after >= state.changed_at:
        return table
    if after < state.purged_at:  # a restored table may hold what has been erased
        lane.note(purged=None)
    files = Writer(lane.store, table.folder, state.changed_at, lane.settings.row_key)
    writer = TableWriter(files, columns, partition_by)
    whole = not same_layout or after < state.rewritten_at
    if not whole:
        table = table.with_columns(columns)
    # If this run loses the race, the files that it wrote are left to the vacuum.
    added, leaving = _new_files(lane, name, writer, 0 if whole else after)
    if whole:
        table.replace(lane.log.position(state.changed_at), columns, partition_by, added)
    else:
        _swap(lane, table, added, leaving)
    return DeltaTable(lane.store, name)


def _new_files(
    lane: Lane, table: str, writer: TableWriter, after: int
) -> tuple[list[DataFile], Keys]:
    """The files for what has loaded after entry `after`, and the keys whose rows they displace."""
    settings, engine, log = lane.settings, lane.engine, lane.state.curated
    new = [file for file in log if file.entry > after]
    loaded = sorted(lane.state.having("loaded"), key=lambda d: d.rank) if settings.ordered else []
    if settings.keyed and new:
        ranking = Ranking(
            key=settings.key,
            order_by=settings.order_by,
            places={d.id: (not d.snapshot, place) for place, d in enumerate(loaded)},
            columns=writer.columns,
            deletes=settings.load == "cdc",
            partial_rows=PARTIAL_ROWS in lane.state.shape.meaning,
            history=table != lane.name,
        )
        rivals = ranking.rivals([file for file in log if file.entry <= after], new)
        return Merge(writer, lane.staging_writer(), ranking, new, rivals, bool(after)).run(engine)
    if settings.load == "replace":
        jobs = [(file, d.id) for d in loaded[-1:] for file in new if d.id in file.deliveries]
        written = engine.map(writer.only, jobs)
    else:
        written = engine.map(writer.adopt, new)
    leaving = retired_since(lane, after if after else lane.state.head, writer)
    return [file for files in written for file in files], leaving


def _swap(lane: Lane, table: DeltaTable, added: list[DataFile], leaving: Keys) -> None:
    near = leaving.near(table.files) if leaving.files else []
    removed = []
    for old, new in zip(near, lane.engine.map(leaving.remove_from, near), strict=True):
        if new is not None:
            removed.append(old)
            added += new
    table.change(lane.log.position(lane.state.changed_at), added, removed)
