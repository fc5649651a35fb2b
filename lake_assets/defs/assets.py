"""A feed's five assets. None is partitioned: each catches up with the ledger."""

from collections.abc import Iterable, Iterator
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
    assets = [
        _ingest(feed, [specs[stage] for stage in INGEST_STAGES], work),
        _delta(feed, specs["delta"], work),
    ]
    return [*assets, _warehouse(feed, specs["warehouse"])] if "warehouse" in specs else assets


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


def _delta(feed: Feed, spec: dg.AssetSpec, work: steps.Steps) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=f"delta_{feed.name}",
        specs=[spec],
        check_specs=table_specs("delta", feed),
        can_subset=True,
    )
    def delta(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
        with _step(context, lake, feed) as lane:
            loads = bool(context.selected_asset_keys) and work.update_delta(lane)
            table = DeltaTable(lane.store, feed.name)
            events: list[Any] = list(
                _results("delta", feed, reconcile_delta(lane, table, not loads))
            )
            if table.exists:
                events.insert(0, _materialized("delta", feed, metadata.delta_metadata(lane, table)))
        yield from _selected(context, events)

    return delta


def _warehouse(feed: Feed, spec: dg.AssetSpec) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=f"warehouse_{feed.name}",
        specs=[spec],
        check_specs=table_specs("warehouse", feed),
        can_subset=True,
    )
    def warehouse(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
        with _step(context, lake, feed) as lane:
            loads = bool(context.selected_asset_keys) and warehouse_is_behind(lane)
            if context.selected_asset_keys:
                steps.update_warehouse(lane)
            table = DeltaTable(lane.store, feed.name)
            events: list[Any] = list(
                _results("warehouse", feed, reconcile_warehouse(lane, table, not loads))
            )
            if table.exists and not warehouse_is_behind(lane):
                events.insert(
                    0, _materialized("warehouse", feed, metadata.warehouse_metadata(lane, table))
                )
        yield from _selected(context, events)

    return warehouse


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
