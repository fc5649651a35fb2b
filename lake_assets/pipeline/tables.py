"""A feed's tables as the ledger sees them: their columns, and whether they have caught up."""

from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import digest
from lake_assets.schema import names
from lake_assets.services.storage import Store

LINEAGE = {
    names.DELIVERY: "bigint",
    names.FILE: "string",
    names.ROW: "bigint",
    names.LOADED_AT: "timestamp",
}


def table_columns(lane: Lane, table: str) -> dict[str, str]:
    columns = lane.state.shape.stored | LINEAGE
    if table == lane.name:
        return columns
    time = columns.get(lane.settings.order_by or "", "timestamp")
    return columns | {names.VALID_FROM: time, names.VALID_TO: time, names.IS_CURRENT: "boolean"}


def tables_are_behind(lane: Lane) -> bool:
    return delta_is_behind(lane) or warehouse_is_behind(lane)


def delta_is_behind(lane: Lane) -> bool:
    if not lane.state.changed_at or lane.state.rebuilding:
        return False
    present = all(has_delta_log(lane.store, table) for table in lane.feed.tables)
    return lane.notes.get("delta") != delta_mark(lane) or not present


def warehouse_is_behind(lane: Lane) -> bool:
    if not (lane.state.changed_at and lane.services.warehouse) or lane.state.rebuilding:
        return False
    return lane.notes.get("warehouse") != warehouse_mark(lane)


def delta_mark(lane: Lane) -> str:
    return f"{lane.state.changed_at} {digest(lane.feed.tables, lane.settings.partition_by)}"


def warehouse_mark(lane: Lane) -> str:
    warehouse = lane.services.warehouse
    tables = [lane.feed.warehouse_table(table) for table in lane.feed.tables]
    return f"{lane.state.changed_at} {digest(warehouse and warehouse.address(), tables)}"


def has_delta_log(store: Store, table: str) -> bool:
    return next(store.list(f"{delta_folder(table)}/_delta_log"), None) is not None


def delta_folder(table: str) -> str:
    return f"delta/{table}"
