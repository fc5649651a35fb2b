"""Decisions and housekeeping, as jobs. After a decision, the feed's sensor finishes the work."""

from collections.abc import Callable
from dataclasses import asdict

import dagster as dg
from pydantic import Field

from lake_assets.defs.events import known_failures
from lake_assets.defs.forgetting import forget_runs
from lake_assets.defs.resources import LakeResource
from lake_assets.errors import ConfigError, DataError, LakeError
from lake_assets.pipeline import decide
from lake_assets.pipeline.failures import without_data_in_errors
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.maintain import maintain, sweep_unfinished
from lake_assets.pipeline.positions import check_positions
from lake_assets.pipeline.records import Delivery
from lake_assets.views.links import DECISION_OPS, as_shown, id_ranges


class RetryConfig(dg.Config):
    feed: str = Field(description="The feed's name.")
    reason: str = Field("", description="Recorded with the decision.")


class RejectConfig(RetryConfig):
    file: str = Field("", description="A name, or `#id` for just that version. Empty: all held.")


class ApproveConfig(RejectConfig):
    ids: str = Field("", description="In place of `file`: several deliveries, as in `2-40,43`.")
    rename: dict[str, str] = Field(
        {}, description="A new column name, and the old one. Then nothing else is accepted."
    )
    shown: str = Field("", description="Set by a check's link: refuse if the reasons have changed.")


def _decide(
    context: dg.OpExecutionContext,
    config: RetryConfig,
    lake: LakeResource,
    propose: Callable[[Lane], decide.Proposal],
) -> None:
    with known_failures(), without_data_in_errors(lane := lake.lane(config.feed)):
        check_positions(lane)
        proposal = propose(lane)
        context.log.info("\n".join([*proposal.lines, *proposal.afterword]) or "Nothing is held.")
        if proposal.entry.deliveries:
            by = context.run.tags.get("user", f"Dagster run {context.run.run_id[:8]}")
            decide.carry_out(lane, proposal, by, config.reason or None)


def _chosen(lane: Lane, config: ApproveConfig) -> list[Delivery]:
    if config.file and config.ids:
        raise ConfigError("Give `file` or `ids`, not both.")
    held = decide.find(lane, config.file or None, "held")
    if config.ids:
        ranges = id_ranges(config.ids)
        if not (held := [d for d in held if any(d.id in ids for ids in ranges)]):
            raise DataError(f"None of the deliveries {config.ids} is held.")
    return held


@dg.op(name=DECISION_OPS["approve"])
def approve_delivery(
    context: dg.OpExecutionContext, config: ApproveConfig, lake: LakeResource
) -> None:
    def propose(lane: Lane) -> decide.Proposal:
        held = _chosen(lane, config)
        if config.shown and any(config.shown != as_shown(lane.fingerprint, d) for d in held):
            raise DataError(
                f"{lane.feed.label} or the reasons have changed since that link was made, so "
                "nothing was approved. Follow the check's Retry link, then look at it again."
            )
        return decide.propose_approval_of(lane, held, config.rename)

    _decide(context, config, lake, propose)


@dg.op(name=DECISION_OPS["reject"])
def reject_delivery(
    context: dg.OpExecutionContext, config: RejectConfig, lake: LakeResource
) -> None:
    _decide(context, config, lake, lambda lane: decide.propose_rejection(lane, config.file or None))


@dg.op(name=DECISION_OPS["retry"])
def retry_feed(context: dg.OpExecutionContext, config: RetryConfig, lake: LakeResource) -> None:
    _decide(context, config, lake, decide.propose_retry)


@dg.op
def maintain_feeds(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    services, faults = lake.services(), []
    for feed in services.project.feeds()[0]:
        try:
            forget_runs(
                context.instance, lane := Lane(feed, services), context.instance.root_directory
            )
            report = maintain(lane)
            context.log.info(f"{feed.name}: {asdict(report)}")
            faults += report.faults
        except LakeError as error:
            faults.append(str(error))
    sweep_unfinished(services)
    if faults:
        raise dg.Failure("\n".join(faults), allow_retries=False)


def _job(name: str, op: dg.OpDefinition, description: str) -> dg.JobDefinition:
    @dg.job(name=name, description=description, executor_def=dg.in_process_executor)
    def job() -> None:
        op()

    return job


DECISION_JOBS = [
    _job("approve", approve_delivery, "Load a held delivery despite the reasons that hold it."),
    _job("reject", reject_delivery, "Give a held delivery up."),
    _job("retry", retry_feed, "Judge held deliveries and quarantined rows again."),
]
MAINTAIN_JOB = _job("maintain", maintain_feeds, "Compact, checkpoint, vacuum and reconcile.")
