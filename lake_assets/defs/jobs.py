"""Decisions and housekeeping, as jobs. After a decision, the feed's sensor finishes the work."""

from collections.abc import Callable
from dataclasses import asdict

import dagster as dg
from pydantic import Field

from lake_assets.admin.maintain import maintain, sweep_unfinished
from lake_assets.defs.failures import known_failures
from lake_assets.defs.links import as_shown, id_ranges
from lake_assets.defs.purge import purge_runs
from lake_assets.defs.resources import feed_context, services_of
from lake_assets.errors import ConfigError, DataError, LakeError
from lake_assets.ledger.entries import Delivery
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.failures import redacted_errors
from lake_assets.pipeline.publish.positions import check_positions
from lake_assets.pipeline.review import approvals, decisions


class RetryConfig(dg.Config):
    """The run config of the job `retry`."""

    feed: str = Field(description="The feed's name.")
    reason: str = Field("", description="Recorded with the decision.")


class RejectConfig(RetryConfig):
    """The run config of the job `reject`."""

    file: str = Field("", description="A name, or `#id` for just that version. Empty: all held.")


class ApproveConfig(RejectConfig):
    """The run config of the job `approve`."""

    ids: str = Field("", description="In place of `file`: several deliveries, as in `2-40,43`.")
    rename: dict[str, str] = Field(
        {}, description="A new column name, and the old one. Then nothing else is accepted."
    )
    shown: str = Field("", description="Set by a check's link: refuse if the reasons have changed.")


def _decide(
    context: dg.OpExecutionContext,
    config: RetryConfig,
    propose: Callable[[FeedContext], decisions.Proposal],
) -> None:
    with known_failures(), redacted_errors(ctx := feed_context(context, config.feed)):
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


def approve_delivery(context: dg.OpExecutionContext, config: ApproveConfig) -> None:
    """Loads a held delivery despite the reasons that hold it."""

    def propose(ctx: FeedContext) -> decisions.Proposal:
        held = _chosen(ctx, config)
        if config.shown and any(config.shown != as_shown(ctx.fingerprint, d) for d in held):
            raise DataError(
                f"{ctx.feed.label} or the reasons have changed since that link was made, so "
                "nothing was approved. Follow the check's Retry link, then look at it again."
            )
        return approvals.propose_approval_of(ctx, held, config.rename)

    _decide(context, config, propose)


def reject_delivery(context: dg.OpExecutionContext, config: RejectConfig) -> None:
    """Gives a held delivery up."""
    _decide(context, config, lambda ctx: decisions.propose_rejection(ctx, config.file or None))


def retry_feed(context: dg.OpExecutionContext, config: RetryConfig) -> None:
    """Judges held deliveries and quarantined rows again."""
    _decide(context, config, decisions.propose_retry)


def maintain_feeds(context: dg.OpExecutionContext) -> None:
    """Compacts, checkpoints, vacuums and reconciles every table."""
    services, faults = services_of(context), []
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


def _job(name: str, function: Callable[..., None], resource_keys: set[str]) -> dg.JobDefinition:
    """Returns a job that runs one function, and is described by its docstring."""
    op = dg.op(required_resource_keys=resource_keys)(function)

    @dg.job(name=name, description=function.__doc__, executor_def=dg.in_process_executor)
    def job() -> None:
        op()

    return job


def project_jobs(resource_keys: set[str]) -> dict[str, dg.JobDefinition]:
    """Returns the decision jobs and `maintain`, by name."""
    functions: dict[str, Callable[..., None]] = {
        "approve": approve_delivery,
        "reject": reject_delivery,
        "retry": retry_feed,
        "maintain": maintain_feeds,
    }
    return {name: _job(name, each, resource_keys) for name, each in functions.items()}
