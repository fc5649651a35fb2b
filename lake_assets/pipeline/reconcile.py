"""Whether the tables still hold what the ledger says, whoever else may have written to them."""

from collections.abc import Iterator
from typing import NamedTuple

from lake_assets.engines.repeats import surplus_rows
from lake_assets.errors import ServiceError
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.load import checksum_as_loaded
from lake_assets.pipeline.positions import owner_of
from lake_assets.pipeline.records import digest
from lake_assets.pipeline.tables import table_columns
from lake_assets.services.warehouse import Warehouse

# Past this, a load leaves the scan of every key to `lake maintain`, so that its cost stays flat.
ROWS_SCANNED_ON_A_LOAD = 1_000_000


class Agreement(NamedTuple):
    check: str
    holds: bool
    message: str


def expected_rows(lane: Lane, table: DeltaTable) -> int:
    loaded = lane.state.having("loaded")
    if lane.settings.keyed or table.position != lane.state.changed_at:
        return table.expected_rows
    if lane.settings.load == "replace":
        return max(loaded, key=lambda delivery: delivery.rank).loaded if loaded else 0
    return sum(delivery.loaded for delivery in loaded)


def reconcile_delta(lane: Lane, table: DeltaTable, thorough: bool) -> Iterator[Agreement]:
    if not table.exists:
        return
    expected, fault = expected_rows(lane, table), None
    if table.rows != expected:
        fault = f"has {table.rows:,} rows, but the ledger expects {expected:,}"
    elif table.foreign_version:
        fault = f"was changed by something else, in version {table.foreign_version}"
    elif (thorough or table.rows <= ROWS_SCANNED_ON_A_LOAD) and (lost := _lost_files(lane, table)):
        yield _agreement(lane, "row_count", "Delta", f"has lost {lost} of its files", "")
        return
    yield _agreement(lane, "row_count", "Delta", fault, f"{expected:,} rows, as the ledger expects")
    if lane.settings.keyed and (thorough or fault or table.rows <= ROWS_SCANNED_ON_A_LOAD):
        key = {name: table.columns.get(name, "string") for name in lane.settings.key}
        yield _unique(lane, "Delta", surplus_rows(lane.store, table.files, key))


def reconcile_warehouse(lane: Lane, table: DeltaTable, thorough: bool) -> Iterator[Agreement]:
    warehouse, name = lane.services.warehouse, lane.feed.warehouse_table(lane.name)
    if not (warehouse and table.exists):
        return
    expected = expected_rows(lane, table)
    scans = lane.settings.keyed and (thorough or expected <= ROWS_SCANNED_ON_A_LOAD)
    position = warehouse.position(name, owner_of(lane)).number
    rows, keys = (
        warehouse.count(name, lane.settings.key if scans and expected else ())
        if position
        else (0, 0)
    )
    if rows != expected and table.position != warehouse.position(name, owner_of(lane)).number:
        return  # another run is loading it
    fault = f"has {rows:,} rows, but the ledger expects {expected:,}" if rows != expected else None
    if thorough and not fault and (changed := _changed_table(lane, warehouse)):
        name, fault = changed, "holds other values than the Delta table"
    fine = f"{rows:,} rows, as the ledger expects"
    yield _agreement(lane, "row_count", "warehouse", fault, fine, name)
    if scans:
        yield _unique(lane, "warehouse", rows - keys)


def _lost_files(lane: Lane, table: DeltaTable) -> int:
    present = {file.name for file in lane.store.list(table.folder)}
    return sum(file.name not in present for file in table.files)


def _changed_table(lane: Lane, warehouse: Warehouse) -> str | None:
    """Only a sound Delta table, at the same entry, can say what the warehouse should hold."""
    position = lane.state.changed_at
    for table in (DeltaTable(lane.store, name) for name in lane.feed.tables):
        name = lane.feed.warehouse_table(table.name)
        level = 0 < position == table.position == warehouse.position(name, owner_of(lane)).number
        if not level or table.foreign_version or _lost_files(lane, table):
            continue
        try:
            same = _same_values(lane, warehouse, table, name)
        except ServiceError:
            if lane.refresh():
                return None  # another run may have tidied its files away
            raise
        if not same:
            lane.refresh()
            return name if lane.state.changed_at == position else None
    return None


def _same_values(lane: Lane, warehouse: Warehouse, table: DeltaTable, name: str) -> bool:
    """A checksum that has proved right is noted, so that an idle table is not sent again."""
    found = warehouse.checksum(name, table_columns(lane, table.name))
    note, proof = f"checked.{table.name}", digest(table.position, found)
    if lane.notes.get(note) != proof and found != checksum_as_loaded(lane, warehouse, table):
        return False
    lane.note(**{note: proof})
    return True


def _unique(lane: Lane, where: str, extra_rows: int) -> Agreement:
    fault = f"has {extra_rows:,} rows that repeat a key" if extra_rows else None
    return _agreement(lane, "unique_key", where, fault, "One row a key")


def _agreement(
    lane: Lane, check: str, where: str, fault: str | None, fine: str, table: str = ""
) -> Agreement:
    if not fault:
        return Agreement(check, True, f"{fine}.")
    mend = f"`{lane.feed.command('rebuild', '--tables')}` makes it again from the curated files"
    return Agreement(check, False, f"The {where} table {table or lane.name} {fault}. {mend}.")
