"""A feed's five assets. None is partitioned: each catches up with the ledger."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import dagster as dg

from lake_assets.config.loading import Feed, Project
from lake_assets.defs import metadata
from lake_assets.defs.checks import gate_results, gate_specs, table_specs
from lake_assets.defs.keys import INGEST_STAGES, asset_key, ingest_op_name
from lake_assets.defs.resources import LakeResource
from lake_assets.defs.specs import asset_specs
from lake_assets.errors import LakeError, ServiceError
from lake_assets.pipeline import steps
from lake_assets.pipeline.announce import announce
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.reconcile import Agreement, reconcile_delta, reconcile_warehouse
from lake_assets.pipeline.tables import warehouse_is_behind

Events = Iterator[dg.MaterializeResult | dg.AssetCheckResult]


class IngestConfig(dg.Config):
    settle_seconds: float = 0
    """Leave a local file until it has been still for this long."""


def feed_assets(
    project: Project, feed: Feed, work: steps.Steps = steps
) -> list[dg.AssetsDefinition]:
    specs = asset_specs(project, feed)
    tables = {
        "delta": (work.update_delta, reconcile_delta, metadata.delta_metadata),
        "warehouse": (steps.update_warehouse, reconcile_warehouse, metadata.warehouse_metadata),
    }
    return [
        _ingest(feed, [specs[stage] for stage in INGEST_STAGES], work),
        *(_table(stage, feed, specs[stage], *tables[stage]) for stage in tables if stage in specs),
    ]


def _ingest(feed: Feed, specs: list[dg.AssetSpec], work: steps.Steps) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=ingest_op_name(feed), specs=specs, check_specs=gate_specs(feed), can_subset=True
    )
    def ingest(
        context: dg.AssetExecutionContext, config: IngestConfig, lake: LakeResource
    ) -> Events:
        with _step(context, lake, feed) as lane:
            arrived, judged, behind = (
                work.ingest(lane, config.settle_seconds)
                if context.selected_asset_keys
                else steps.Ingested()
            )
            all_held = bool(judged) and all(delivery.state == "held" for delivery in judged)
            events: list[Any] = [
                _materialized("crawled", feed, metadata.crawled_metadata(lane, judged)),
                *gate_results(lane, judged, blocks=all_held and not behind),
            ]
            if arrived or not feed.settings.expect:  # an idle run must not make a late feed fresh
                events.insert(0, _materialized("raw", feed, metadata.raw_metadata(lane, arrived)))
            if lane.state.changed_at and (behind or not all_held):
                events.append(
                    _materialized("curated", feed, metadata.curated_metadata(lane, judged))
                )
        yield from _selected(context, events)

    return ingest


def _table(
    stage: str,
    feed: Feed,
    spec: dg.AssetSpec,
    update: Callable[[Lane], bool],
    reconcile: Callable[[Lane, DeltaTable, bool], Iterable[Agreement]],
    describe: Callable[[Lane, DeltaTable], metadata.Metadata],
) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=f"{stage}_{feed.name}",
        specs=[spec],
        check_specs=table_specs(stage, feed),
        can_subset=True,
    )
    def catch_up(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
        with _step(context, lake, feed) as lane:
            loaded = bool(context.selected_asset_keys) and update(lane)
            table = DeltaTable(lane.store, feed.name)
            events: list[Any] = list(_results(stage, feed, reconcile(lane, table, not loaded)))
            if table.exists and (stage == "delta" or not warehouse_is_behind(lane)):
                events.insert(0, _materialized(stage, feed, describe(lane, table)))
        yield from _selected(context, events)

    return catch_up


@contextmanager
def _step(context: dg.AssetExecutionContext, lake: LakeResource, feed: Feed) -> Iterator[Lane]:
    with known_failures():
        lane = lake.lane(feed.name)
        try:
            with steps.without_data_in_errors(lane):
                yield lane
        finally:
            try:
                announce(lane)
            except ServiceError as error:  # the rows need not wait for it
                context.log.error(f"{error} It will be tried again on the next run.")


@contextmanager
def known_failures() -> Iterator[None]:
    try:
        yield
    except LakeError as error:
        failure = dg.Failure(
            str(error), {"exit_code": error.exit_code}, allow_retries=error.exit_code == 3
        )
    else:
        return
    # Raised outside the handler: Dagster logs an error's whole context, which may quote data.
    try:
        raise failure
    finally:
        failure.__context__ = None


def _materialized(stage: str, feed: Feed, facts: metadata.Metadata) -> dg.MaterializeResult:
    return dg.MaterializeResult(asset_key=asset_key(stage, feed), metadata=facts)


def _results(stage: str, feed: Feed, agreements: Iterable[Agreement]) -> Events:
    for check, holds, message in agreements:
        yield dg.AssetCheckResult(
            passed=holds, asset_key=asset_key(stage, feed), check_name=check, description=message
        )


def _selected(context: dg.AssetExecutionContext, events: Iterable[Any]) -> Events:
    for event in events:
        if isinstance(event, dg.AssetCheckResult):
            key = dg.AssetCheckKey(event.asset_key, event.check_name)  # type: ignore[arg-type]
            if key in context.selected_asset_check_keys:
                yield event
        elif event.asset_key in context.selected_asset_keys:
            yield event
