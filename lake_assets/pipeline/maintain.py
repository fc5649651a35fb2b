"""Housekeeping. It commits as any writer does, so a running load at worst plans again."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from lake_assets.engines.files import DataFile, in_groups
from lake_assets.engines.merge import TableWriter
from lake_assets.engines.parquet import Writer
from lake_assets.pipeline.announce import announce
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.failures import without_data_in_errors
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.lease import Busy, lease
from lake_assets.pipeline.load import load_warehouse
from lake_assets.pipeline.placing import lost_files_fault, place_files
from lake_assets.pipeline.positions import check_positions
from lake_assets.pipeline.publish import publish
from lake_assets.pipeline.reconcile import reconcile_delta, reconcile_warehouse
from lake_assets.pipeline.records import Entry
from lake_assets.services.connect import Services

SMALL_FILE_ROWS = 100_000
ABANDONED_AFTER_SECONDS = 6 * 3600


@dataclass
class Maintenance:
    compacted: int = 0
    vacuumed: int = 0
    staging_removed: int = 0
    faults: list[str] = field(default_factory=list)


def maintain(lane: Lane) -> Maintenance:
    report = Maintenance()
    with without_data_in_errors(lane):
        lane.services.claim_storage()
        if check_positions(lane):
            with lease(lane):
                publish(lane)
                load_warehouse(lane)
        lane.log.sync_mirror(thorough=True)
        with suppress(Busy), lease(lane, wait=False):
            report.staging_removed = _clear_staging(lane)
        for name in lane.feed.tables:
            if DeltaTable(lane.store, name).position:
                report.compacted += lane.until_won(partial(_compact, lane, name))
                table = DeltaTable(lane.store, name)
                table.checkpoint()
                report.vacuumed += table.vacuum()
        table = DeltaTable(lane.store, lane.name)
        if not lane.state.rebuilding:
            checks = [*reconcile_delta(lane, table, True), *reconcile_warehouse(lane, table, True)]
            report.faults = [check.message for check in checks if not check.holds]
        report.faults += filter(None, [lost_files_fault(lane)])
    return report


def _compact(lane: Lane, name: str) -> int:
    table = DeltaTable(lane.store, name)
    by_partition: dict[object, list[DataFile]] = defaultdict(list)
    # Names begin with the entry number, so old rows stay with old, and recent keys with recent.
    for file in sorted(table.files, key=lambda file: file.name):
        if file.rows < SMALL_FILE_ROWS:
            by_partition[tuple(file.partition.items())].append(file)
    groups = [g for files in by_partition.values() for g in in_groups(files) if len(g) > 1]
    if groups:
        files = Writer(lane.store, table.folder, table.position, lane.settings.row_key)
        joined = lane.engine.map(TableWriter(files, table.columns, table.partition_by).join, groups)
        old = [file for group in groups for file in group]
        table.change(table.applied, [f for some in joined for f in some], old, data_change=False)
    return sum(map(len, groups))


def _clear_staging(lane: Lane) -> int:
    """An empty entry first ends the claim of whatever run staged them, should it still live."""
    place_files(lane)
    if staged := list(lane.store.list(lane.staging)):
        lane.until_won(lambda: lane.log.commit(Entry()))
        place_files(lane)
        announce(lane)
    return len(staged)


def sweep_unfinished(services: Services) -> int:
    """Removes what killed processes left half written."""
    return services.storage.sweep(time.time() - ABANDONED_AFTER_SECONDS)
