"""Says what a step made, and what its checks found."""

from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.steps import StepResult
from lake_assets.views import metadata
from lake_assets.views.records import Made, Verdict
from lake_assets.views.verdicts import gate_verdicts


def events_of_step(ctx: FeedContext, result: StepResult) -> list[Made | Verdict]:
    if result.step == "ingest":
        return _of_ingest(ctx, result)
    events: list[Made | Verdict] = [Verdict(result.step, *check) for check in result.checks]
    if result.table and result.goes_on:
        describe = (
            metadata.delta_metadata if result.step == "delta" else metadata.warehouse_metadata
        )
        events.insert(0, Made(result.step, describe(ctx, result.table)))
    return events


def _of_ingest(ctx: FeedContext, result: StepResult) -> list[Made | Verdict]:
    events: list[Made | Verdict] = [
        Made("crawled", metadata.crawled_metadata(ctx, result.judged)),
        *gate_verdicts(ctx, result.judged, result.blocked),
    ]
    if result.arrived or not ctx.settings.expect:  # an idle run must not make a late feed fresh
        events.insert(0, Made("raw", metadata.raw_metadata(ctx, result.arrived)))
    if result.goes_on:
        events.append(Made("curated", metadata.curated_metadata(ctx, result.judged)))
    return events
