"""A feed's five assets. None is partitioned: each catches up with the ledger."""

from typing import cast

import dagster as dg

from lake_assets.config.loading import Feed, Project
from lake_assets.defs.events import Events, events_of, known_failures
from lake_assets.defs.resources import LakeResource
from lake_assets.defs.specs import step_specs
from lake_assets.pipeline.failures import redacted_errors
from lake_assets.pipeline.steps import Step, run_step
from lake_assets.views.outcomes import events_of_step
from lake_assets.views.outline import outline_of
from lake_assets.views.records import Outline


class IngestConfig(dg.Config):
    min_age_seconds: float = 0
    """Leave a local file until it has been still for this long."""


def feed_assets(project: Project, feed: Feed) -> list[dg.AssetsDefinition]:
    outline = outline_of(project, feed)
    return [_assets_of(outline, step) for step in outline.steps]


def _assets_of(outline: Outline, step: str) -> dg.AssetsDefinition:
    def run(context: dg.AssetExecutionContext, lake: LakeResource, min_age: float = 0) -> Events:
        with known_failures():
            ctx = lake.feed_context(outline.feed)
        checks_only = not context.selected_asset_keys
        result = run_step(ctx, cast(Step, step), checks_only=checks_only, min_age=min_age)
        for error in result.delayed:
            context.log.error(f"{error} It will be tried again on the next run.")
        with known_failures(), redacted_errors(ctx):
            if result.failure:
                raise result.failure
            return events_of(context, outline.feed, events_of_step(ctx, result))

    def ingest(
        context: dg.AssetExecutionContext, config: IngestConfig, lake: LakeResource
    ) -> Events:
        yield from run(context, lake, config.min_age_seconds)

    def catch_up(context: dg.AssetExecutionContext, lake: LakeResource) -> Events:
        yield from run(context, lake)

    return dg.multi_asset(**step_specs(outline, step))(ingest if step == "ingest" else catch_up)
