"""A feed's five assets. None is partitioned: each catches up with the ledger."""

from collections.abc import Iterator, Mapping

import dagster as dg

from lake_assets.config.loading import Feed, Project
from lake_assets.defs.checks import check_specs
from lake_assets.defs.failures import known_failures
from lake_assets.defs.keys import ASSETS_BY_STEP, op_name
from lake_assets.defs.resources import feed_context
from lake_assets.defs.results import Result, step_results
from lake_assets.defs.specs import asset_specs
from lake_assets.pipeline.failures import redacted_errors
from lake_assets.pipeline.steps import Step, run_step


class IngestConfig(dg.Config):
    """The run config of a feed's first step."""

    min_age_seconds: float = 0
    """Leave a local file until it has been still for this long."""


def feed_assets(project: Project, feed: Feed, resource_keys: set[str]) -> list[dg.AssetsDefinition]:
    """Returns one definition for each step of the feed."""
    specs = asset_specs(project, feed)
    if feed.engine.type != "spark":  # taking a PySparkResource starts Spark
        resource_keys = resource_keys - {"pyspark"}
    steps = [step for step, stages in ASSETS_BY_STEP.items() if stages[0] in specs]
    return [_step_assets(feed, step, specs, resource_keys) for step in steps]


def _step_assets(
    feed: Feed, step: Step, specs: Mapping[str, dg.AssetSpec], resource_keys: set[str]
) -> dg.AssetsDefinition:
    def ingest(context: dg.AssetExecutionContext, config: IngestConfig) -> Iterator[Result]:
        yield from _run(context, feed.name, step, config.min_age_seconds)

    def catch_up(context: dg.AssetExecutionContext) -> Iterator[Result]:
        yield from _run(context, feed.name, step)

    return dg.multi_asset(
        name=op_name(step, feed.name),
        specs=[specs[stage] for stage in ASSETS_BY_STEP[step]],
        check_specs=check_specs(feed, step),
        can_subset=True,
        required_resource_keys=resource_keys,
        pool=f"lake_{step}",
    )(ingest if step == "ingest" else catch_up)


def _run(
    context: dg.AssetExecutionContext, feed: str, step: Step, min_age: float = 0
) -> Iterator[Result]:
    """Runs a step, and yields those of its results that the run has selected."""
    assets, checks = context.selected_asset_keys, context.selected_asset_check_keys
    with known_failures():
        ctx = feed_context(context, feed)
    outcome = run_step(ctx, step, checks_only=not assets, min_age=min_age)
    for error in outcome.delayed:
        context.log.error(f"{error} It will be tried again on the next run.")
    with known_failures(), redacted_errors(ctx):
        if outcome.failure:
            raise outcome.failure
        results = list(step_results(ctx, outcome))
    named = {(check.asset_key, check.name) for check in checks}
    for result in results:
        if isinstance(result, dg.MaterializeResult):
            if result.asset_key in assets:
                yield result
        elif (result.asset_key, result.check_name) in named:
            yield result
