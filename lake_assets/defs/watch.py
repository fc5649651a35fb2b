"""A job and a schedule for each table under `watch`."""

import re

import dagster as dg

from lake_assets.admin.watch import watch_table
from lake_assets.config.loading import Project
from lake_assets.config.project import Watch
from lake_assets.defs.failures import known_failures
from lake_assets.defs.resources import services_of


def watch_definitions(project: Project, resource_keys: set[str]) -> dg.Definitions:
    """Returns the jobs and their schedules."""
    jobs: dict[str, dg.JobDefinition] = {}
    schedules = []
    for watch in project.settings.watch:
        name = "watch_" + re.sub(r"\W", "_", watch.table, flags=re.ASCII)
        while name in jobs:  # `a.b_c` and `a_b.c`
            name += "_"
        jobs[name] = _job(name, watch, resource_keys)
        schedules.append(
            dg.ScheduleDefinition(
                name=f"{name}_schedule",
                job=jobs[name],
                cron_schedule=watch.cron,
                execution_timezone="UTC",
                default_status=dg.DefaultScheduleStatus.RUNNING,
            )
        )
    return dg.Definitions(jobs=list(jobs.values()), schedules=schedules)


def _job(name: str, watch: Watch, resource_keys: set[str]) -> dg.JobDefinition:
    @dg.op(name=f"{name}_compare", required_resource_keys=resource_keys)
    def compare(context: dg.OpExecutionContext) -> None:
        with known_failures():
            report = watch_table(services_of(context), watch)
        for change in report.changes:
            context.log.warning("%s: %s", watch.table, change.describe())
        context.add_output_metadata(report.to_json())

    @dg.job(
        name=name,
        description=f"Alerts when the schema of {watch.table} changes.",
        executor_def=dg.in_process_executor,
    )
    def job() -> None:
        compare()

    return job
