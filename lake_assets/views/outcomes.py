"""Says what a step made, and what its checks found."""

from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.steps import StepResult
from lake_assets.views import metadata
from lake_assets.views.records import Made, Verdict
from lake_assets.views.verdicts import gate_verdicts


def events_of_step(lane: Lane, result: StepResult) -> list[Made | Verdict]:
    if result.step == "ingest":
        return _of_ingest(lane, result)
    events: list[Made | Verdict] = [Verdict(result.step, *check) for check in result.checks]
    if result.table and result.goes_on:
        describe = (
            metadata.delta_metadata if result.step == "delta" else metadata.warehouse_metadata
        )
        events.insert(0, Made(result.step, describe(lane, result.table)))
    return events


def _of_ingest(lane: Lane, result: StepResult) -> list[Made | Verdict]:
    events: list[Made | Verdict] = [
        Made("crawled", metadata.crawled_metadata(lane, result.judged)),
        *gate_verdicts(lane, result.judged, result.blocked),
    ]
    if result.arrived or not lane.settings.expect:  # an idle run must not make a late feed fresh
        events.insert(0, Made("raw", metadata.raw_metadata(lane, result.arrived)))
    if result.goes_on:
        events.append(Made("curated", metadata.curated_metadata(lane, result.judged)))
    return events
