"""Asks each table how far it has come, since any of them may have been restored from a backup."""

import logging

from lake_assets.errors import ConfigError, ServiceError
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.log import Conflict, Diverged
from lake_assets.services.ledger import Position


def owner_of(lane: Lane) -> str:
    """Returns the name under which the warehouse knows this feed's tables."""
    return f"{lane.services.ledger.identity()}/{lane.name}"


def reached(lane: Lane, position: Position, table: str) -> int:
    """Returns the last entry of this history that a table holds: 0 if it must be made again."""
    if position in lane.state.abandoned:
        return 0
    if position.number > lane.state.head and lane.refresh():
        raise Conflict
    if not lane.log.includes(position):
        raise Diverged(table, lane.feed.command("recover"))
    return position.number


def reached_by_delta(lane: Lane, table: DeltaTable) -> int:
    if table.exists and not table.position:
        raise ConfigError(f"{table.url} was not written by Lake Assets. Move it out of the way.")
    return reached(lane, table.applied, f"The Delta table {table.url}")


def warehouse_positions(lane: Lane) -> dict[str, Position]:
    """Returns the positions by table. One that cannot be had is left to the warehouse step."""
    services, positions = lane.services, {}
    for name in map(lane.feed.warehouse_table, lane.feed.tables):
        try:
            if services.warehouse and services.warehouse_answers:
                positions[name] = services.warehouse.position(name, owner_of(lane))
        except ConfigError:
            continue
        except ServiceError as error:
            services.warehouse_answers = False
            logging.getLogger("lake_assets").warning("The warehouse was not checked: %s", error)
    return positions


def check_positions(lane: Lane, warehouse: bool = True) -> bool:
    """Marks tables that have fallen back as behind, and raises `Diverged` for any that is ahead.

    Returns whether a table is not as the last run left it.
    """
    try:
        if (mirrored := lane.log.check_mirror()) < lane.state.head:
            lane.services.claim_storage()
            if 0 < mirrored < int(lane.notes.get("files", 0)):
                lane.note(files=str(mirrored))  # restored storage has files that have since gone
            lane.log.sync_mirror()
        changed = lane.until_won(lambda: _check_tables(lane, warehouse))
    except Diverged:
        lane.services.owns_storage()  # a lost ledger, or another's storage, has a better message
        raise
    lane.positions_checked = True
    return changed


def _check_tables(lane: Lane, warehouse: bool) -> bool:
    tables = [DeltaTable(lane.store, name) for name in lane.feed.tables]
    in_delta = [reached_by_delta(lane, table) for table in tables if table.position]
    if not (lane.state.head or in_delta or lane.services.storage_owner()):
        return False  # nothing has ever run here
    found = warehouse_positions(lane) if warehouse else {}
    in_warehouse = [reached(lane, at, f"The warehouse table {name}") for name, at in found.items()]
    fallen_back = {
        follower: None
        for follower, numbers in (("delta", in_delta), ("warehouse", in_warehouse))
        if any(number < int(lane.notes.get(follower, "0").split()[0]) for number in numbers)
    }
    lane.note(**fallen_back)
    return bool(fallen_back) or any(table.position and table.foreign_version for table in tables)
