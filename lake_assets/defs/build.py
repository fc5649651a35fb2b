"""Puts a project's definitions together."""

import logging
import os

import dagster as dg

from lake_assets.config.loading import FEED_NAME, Project
from lake_assets.defs.assets import feed_assets
from lake_assets.defs.jobs import DECISION_JOBS, MAINTAIN_JOB
from lake_assets.defs.keys import FEED_TAG, job_name
from lake_assets.defs.resources import LakeResource
from lake_assets.defs.sensors import broken_feed_sensor, feed_sensor, lake_crashed_runs
from lake_assets.defs.watch import watch_definitions
from lake_assets.errors import ConfigError


def build_definitions(
    project_dir: str | os.PathLike[str] = ".", env: str | None = None
) -> dg.Definitions:
    """A project's assets, checks, sensors and jobs, to load as they are or merge into your own."""
    project = Project(project_dir, env)
    feeds, broken = project.feeds()
    assets = {}
    for feed in feeds:
        try:
            assets[feed.name] = feed_assets(project, feed)
        except dg.DagsterInvalidDefinitionError as error:
            broken[feed.name] = ConfigError(f"{feed.label}: {error}")
    feeds = [feed for feed in feeds if feed.name in assets]
    for mistake in broken.values():
        logging.getLogger("lake_assets").error("%s", mistake)
    jobs = [
        dg.define_asset_job(
            job_name(feed.name),
            assets[feed.name],
            description=f"Takes what waits for {feed.name} as far as it can go.",
            run_tags={FEED_TAG: feed.name},
            executor_def=dg.in_process_executor,
        )
        for feed in feeds
    ]
    lake = LakeResource(project_dir=str(project.root), env=env)
    own = dg.Definitions(
        assets=[asset for some in assets.values() for asset in some],
        jobs=[*jobs, *DECISION_JOBS],
        sensors=[
            *(feed_sensor(feed, lake, len(feeds)) for feed in feeds),
            *(broken_feed_sensor(n, e) for n, e in broken.items() if FEED_NAME.fullmatch(n)),
            lake_crashed_runs,
        ],
        schedules=[
            dg.ScheduleDefinition(
                job=MAINTAIN_JOB,
                cron_schedule=project.settings.maintain,
                execution_timezone="UTC",
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
        ],
        resources={"lake": lake},
    )
    return dg.Definitions.merge(own, watch_definitions(project))
