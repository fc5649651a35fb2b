"""The materializations and check results of a step, whether a run or the sensor reports them."""

from collections.abc import Iterator
from datetime import datetime

import dagster as dg

from lake_assets.defs import metadata
from lake_assets.defs.checks import gate_results, table_results
from lake_assets.defs.metadata import Metadata
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.publish.tables import last_load
from lake_assets.pipeline.steps import StepResult

Result = dg.MaterializeResult | dg.AssetCheckResult


def step_results(ctx: FeedContext, outcome: StepResult) -> Iterator[Result]:
    """Yields what a step of a Dagster run made, and what its checks found."""
    if outcome.step != "ingest":
        yield from table_step_results(ctx, outcome)
        return
    entries, judged = outcome.entries, outcome.judged
    if outcome.arrived or not ctx.settings.expect:  # an idle run must not make a late feed fresh
        yield ingested(ctx, "raw", entries, metadata.raw(ctx, outcome.arrived))
    yield ingested(ctx, "crawled", entries, metadata.crawled(ctx, judged))
    yield from gate_results(ctx, judged, outcome.blocked, with_values=True)
    if outcome.goes_on:
        shown = metadata.row_counts(judged) | metadata.curated(ctx) | metadata.preview(ctx)
        yield ingested(ctx, "curated", entries, shown)


def table_step_results(ctx: FeedContext, outcome: StepResult) -> Iterator[Result]:
    """Yields the materialization of the Delta or the warehouse table, then its checks."""
    if outcome.table and outcome.goes_on:
        describe = metadata.delta if outcome.step == "delta" else metadata.warehouse
        shown = describe(ctx, outcome.table)
        if load := last_load(ctx, outcome.step):
            shown["finished_at"] = timestamp(load.time)
        yield _materialized(ctx, outcome.step, outcome.table.position.number, shown)
    yield from table_results(ctx, outcome.step, outcome.checks)


def ingested(ctx: FeedContext, stage: str, entries: range, shown: Metadata) -> dg.MaterializeResult:
    """Returns a materialization that names the entries it shows, so that none is shown twice."""
    if last := entries.stop - 1 if entries else ctx.state.head:
        time = timestamp(ctx.log.entry(last).time)
        shown = shown | {"ledger_entries": len(entries), "last_entry": last, "committed_at": time}
    return _materialized(ctx, stage, last, shown)


def timestamp(time: str) -> dg.TimestampMetadataValue:
    return dg.MetadataValue.timestamp(datetime.fromisoformat(time))


def _materialized(
    ctx: FeedContext, stage: str, entry: int, shown: Metadata
) -> dg.MaterializeResult:
    # Without one, Dagster would take the same `code_version` to mean the same data.
    version = dg.DataVersion(str(ctx.log.entry(entry).identity if entry else 0))
    return dg.MaterializeResult(asset_key=[stage, ctx.name], metadata=shown, data_version=version)
