"""Runs a feed's job in this process, with no daemon."""

import dagster as dg

from lake_assets.config.loading import Project
from lake_assets.defs.build import build_definitions
from lake_assets.defs.home import create_dagster_home
from lake_assets.defs.keys import job_name


def run_job(project: Project, feed: str) -> bool:
    """Returns whether the run succeeded. It is kept where `lake dev` shows it."""
    job = build_definitions(project.root, project.env).resolve_job_def(job_name(feed))
    quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
    with dg.DagsterInstance.from_config(str(create_dagster_home(project))) as instance:
        return job.execute_in_process(quiet, instance=instance, raise_on_error=False).success
