"""Decisions and housekeeping, as jobs. After a decision, the feed's sensor finishes the work."""

from collections.abc import Callable
from dataclasses import asdict

import dagster as dg
from pydantic import Field

from lake_assets.admin.maintain import maintain, sweep_unfinished
from lake_assets.defs.events import known_failures
from lake_assets.defs.purge import purge_runs
from lake_assets.defs.resources import LakeResource
from lake_assets.errors import ConfigError, DataError, LakeError
from lake_assets.ledger.entries import Delivery
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.failures import redacted_errors
from lake_assets.pipeline.publish.positions import check_positions
from lake_assets.pipeline.review import approvals, decisions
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
    propose: Callable[[FeedContext], decisions.Proposal],
) -> None:
    with known_failures(), redacted_errors(ctx := lake.feed_context(config.feed)):
        check_positions(ctx)
        proposal = propose(ctx)
        context.log.info("\n".join([*proposal.lines, *proposal.afterword]) or "Nothing is held.")
        if proposal.entry.deliveries:
            by = context.run.tags.get("user", f"Dagster run {context.run.run_id[:8]}")
            decisions.commit_decision(ctx, proposal, by, config.reason or None)


def _chosen(ctx: FeedContext, config: ApproveConfig) -> list[Delivery]:
    if config.file and config.ids:
        raise ConfigError("Give `file` or `ids`, not both.")
    held = decisions.find(ctx, config.file or None, "held")
    if config.ids:
        ranges = id_ranges(config.ids)
        if not (held := [d for d in held if any(d.id in ids for ids in ranges)]):
            raise DataError(f"None of the deliveries {config.ids} is held.")
    return held


@dg.op(name=DECISION_OPS["approve"])
def approve_delivery(
    context: dg.OpExecutionContext, config: ApproveConfig, lake: LakeResource
) -> None:
    def propose(ctx: FeedContext) -> decisions.Proposal:
        held = _chosen(ctx, config)
        if config.shown and any(config.shown != as_shown(ctx.fingerprint, d) for d in held):
            raise DataError(
                f"{ctx.feed.label} or the reasons have changed since that link was made, so "
                "nothing was approved. Follow the check's Retry link, then look at it again."
            )
        return approvals.propose_approval_of(ctx, held, config.rename)

    _decide(context, config, lake, propose)


@dg.op(name=DECISION_OPS["reject"])
def reject_delivery(
    context: dg.OpExecutionContext, config: RejectConfig, lake: LakeResource
) -> None:
    _decide(
        context,
        config,
        lake,
        lambda ctx: decisions.propose_rejection(ctx, config.file or None),
    )


@dg.op(name=DECISION_OPS["retry"])
def retry_feed(context: dg.OpExecutionContext, config: RetryConfig, lake: LakeResource) -> None:
    _decide(context, config, lake, decisions.propose_retry)


@dg.op
def maintain_feeds(context: dg.OpExecutionContext, lake: LakeResource) -> None:
    services, faults = lake.services(), []
    for feed in services.project.feeds()[0]:
        try:
            purge_runs(
                context.instance,
                ctx := FeedContext(feed, services),
                context.instance.root_directory,
            )
            report = maintain(ctx)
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
