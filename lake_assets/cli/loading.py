"""Takes feeds through their steps, as their Dagster jobs would."""

from collections.abc import Iterator, Mapping, Sequence

from lake_assets.cli.recorder import Recorder
from lake_assets.cli.session import Session
from lake_assets.defs.connectors import through_resources
from lake_assets.engines.spark.session import stop_session
from lake_assets.errors import DataError, LakeError
from lake_assets.pipeline.arrival import Arrival
from lake_assets.pipeline.backlog import in_waves
from lake_assets.pipeline.lane import Lane
from lake_assets.views.outcomes import perform
from lake_assets.views.outline import outline_of
from lake_assets.views.records import Made, Outline, Verdict


def load(
    session: Session, work: Mapping[Lane, Sequence[Arrival]], recorder: Recorder
) -> list[tuple[str, LakeError]]:
    """Returns what went wrong, by feed. A held delivery is the ledger's to tell."""
    project, problems = session.project, []
    # Importing Dagster for S3 alone would take longer than most loads.
    session.services.connectors = through_resources(project, s3=False)
    try:
        for wave in in_waves(list(work)):
            outlines = [outline_of(project, lane.feed) for lane in wave]
            recorder.begin(project, outlines)
            for lane, outline in zip(wave, outlines, strict=True):
                with session.progress(f"Loading {lane.name}"):
                    errors = _take_steps(lane, outline, work[lane], recorder)
                    problems += [(lane.name, error) for error in errors]
    finally:
        stop_session()
    return problems


def _take_steps(
    lane: Lane, outline: Outline, arrivals: Sequence[Arrival], recorder: Recorder
) -> Iterator[LakeError]:
    for step, stages in outline.steps.items():
        outcome = perform(step, lane, arrivals=arrivals)
        recorder.record(lane.name, step, outcome)
        if outcome.failure:
            yield outcome.failure
        for event in outcome.events:
            if isinstance(event, Verdict) and step != "ingest" and not event.passed:
                yield DataError(event.description)
        if not any(isinstance(e, Made) and e.stage == stages[-1] for e in outcome.events):
            return
