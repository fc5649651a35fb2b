"""The warehouse step: copies Delta's outcome for what has changed, and ranks nothing itself."""

import json
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from posixpath import basename

from lake_assets.engines.files import DataFile, in_groups
from lake_assets.engines.merge import Keys, TableWriter
from lake_assets.errors import FileChanged, ServiceError
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.log import Conflict
from lake_assets.pipeline.meaning import require_same_meaning
from lake_assets.pipeline.placing import curated_files_needed
from lake_assets.pipeline.positions import owner_of, reached, reached_by_delta
from lake_assets.pipeline.publish import retired_since
from lake_assets.pipeline.raw import in_parallel
from lake_assets.pipeline.tables import table_columns, warehouse_mark
from lake_assets.services.warehouse import TableLoad, Warehouse


def load_warehouse(lane: Lane) -> None:
    if (warehouse := lane.services.warehouse) and lane.state.changed_at:
        with curated_files_needed(lane):
            lane.until_won(partial(_load, lane, warehouse))


def _load(lane: Lane, warehouse: Warehouse) -> None:
    require_same_meaning(lane)
    tables = [DeltaTable(lane.store, name) for name in lane.feed.tables]
    if any(reached_by_delta(lane, table) != lane.state.changed_at for table in tables):
        return  # it follows Delta, which has yet to catch up
    names = [lane.feed.warehouse_table(table.name) for table in tables]
    # A table that the feed no longer fills is left as it is, unless it holds clear text.
    made: dict[str, int] = json.loads(lane.notes.get("warehouse_tables", "{}"))
    for name in [n for n, at in made.items() if n not in names and at < lane.state.purged_at]:
        warehouse.drop(name, owner_of(lane))
        del made[name]
    for table, name in zip(tables, names, strict=True):
        with lane.scratch(), tempfile.TemporaryDirectory(prefix="lake-") as folder:
            _load_table(lane, warehouse, table, name, Path(folder))
    made |= dict.fromkeys(names, lane.state.changed_at)
    lane.note(
        warehouse=warehouse_mark(lane), warehouse_tables=json.dumps(made), warehouse_failed=None
    )


def _load_table(
    lane: Lane, warehouse: Warehouse, table: DeltaTable, name: str, folder: Path
) -> None:
    state, settings = lane.state, lane.settings
    found = warehouse.position(name, owner_of(lane))
    after = reached(lane, found, f"The warehouse table {name}")
    if after >= table.position:
        return
    writer = TableWriter(lane.staging_writer(), table_columns(lane, table.name), ())
    new = [file for file in state.curated if file.entry > after]
    most_rows_change = settings.keyed and 2 * sum(file.rows for file in new) > table.rows
    replace = not after or after < state.rewritten_at or most_rows_change
    piped = settings.warehouse.via == "snowpipe"
    leaving = Keys(writer, (), ())
    if replace:
        files = state.curated if piped else _whole_files(lane, table, writer)
    elif settings.keyed:
        leaving = _touched(lane, writer, new)
        taken = lane.engine.map(leaving.take_from, leaving.near(table.files))
        files = [file for some in taken for file in some]
    else:
        leaving, files = retired_since(lane, after, writer), new
    paths = in_parallel(
        lane.store, partial(_on_this_machine, lane, folder), [*files, *leaving.files]
    )
    load = TableLoad(
        table=name,
        columns=writer.columns,
        owner=owner_of(lane),
        after=found.number,
        position=table.position,
        identity=lane.log.position(table.position).identity,
        files=paths[: len(files)],
        rows=sum(file.rows for file in files),
        replace=replace,
        key=leaving.key if leaving.files else (),
        delete_keys=paths[len(files) :],
        purge=bool(found.number) and after < state.purged_at,
        piped=[lane.store.url(file.name) for file in files] if piped else (),
    )
    try:
        loaded = warehouse.load(load)
    except ServiceError:
        if all(path.exists() for path in paths):
            raise
        raise FileChanged(f"A file of {table.name} went while the warehouse read it.") from None
    if not loaded:
        raise Conflict


def checksum_as_loaded(lane: Lane, warehouse: Warehouse, table: DeltaTable) -> int:
    """The warehouse reads Delta's files itself, so no difference of types can count as a change."""
    with lane.scratch(), tempfile.TemporaryDirectory(prefix="lake-") as folder:
        writer = TableWriter(lane.staging_writer(), table_columns(lane, table.name), ())
        files = _whole_files(lane, table, writer)
        paths = in_parallel(lane.store, partial(_on_this_machine, lane, Path(folder)), files)
        return warehouse.checksum_of_files(paths, writer.columns)


def _whole_files(lane: Lane, table: DeltaTable, writer: TableWriter) -> Sequence[DataFile]:
    """Files of a partitioned table may lack its partition columns, and are often small."""
    if not table.partition_by:
        return table.files
    return [file for some in lane.engine.map(writer.join, in_groups(table.files)) for file in some]


def _touched(lane: Lane, writer: TableWriter, new: Sequence[DataFile]) -> Keys:
    key = lane.settings.key
    return Keys.staged(writer, key, (writer.read(file, key) for file in new), writer.writer)


def _on_this_machine(lane: Lane, folder: Path, file: DataFile) -> Path:
    if path := lane.store.local_path(file.name):
        return path
    path = folder / basename(file.name)
    path.write_bytes(lane.store.read(file.name))
    return path
