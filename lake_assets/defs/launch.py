"""`lake run` as a Dagster run, in this process."""

from collections.abc import Sequence

import dagster as dg

from lake_assets.config.loading import Feed, Project
from lake_assets.defs.assets import feed_assets
from lake_assets.defs.home import dagster_home
from lake_assets.defs.resources import LakeResource
from lake_assets.errors import ConfigError, DataError, LakeError, ServiceError

_ERRORS = {1: DataError, 2: ConfigError, 3: ServiceError}


def launch(project: Project, feeds: Sequence[Feed]) -> list[tuple[str, LakeError]]:
    """Returns what went wrong, by feed. A held delivery is the ledger's to tell."""
    assets = {feed.name: feed_assets(project, feed) for feed in feeds}
    definitions = dg.Definitions(
        assets=[asset for some in assets.values() for asset in some],
        jobs=[dg.define_asset_job("lake_run")],
        resources={"lake": LakeResource(project_dir=str(project.root), env=project.env)},
    )
    with dg.DagsterInstance.from_config(str(dagster_home(project))) as instance:
        result = definitions.resolve_job_def("lake_run").execute_in_process(
            instance=instance,
            raise_on_error=False,
            run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        )
    problems: list[tuple[str, LakeError]] = []
    for event in result.get_step_failure_events():
        feed, data = (event.step_key or "").partition("_")[2], event.step_failure_data
        if known := data.user_failure_data:
            kind = _ERRORS[known.metadata["exit_code"].value]  # type: ignore[index]
            problems.append((feed, kind(known.description)))
        elif data.error and data.error.cls_name != "DagsterAssetCheckFailedError":
            problems.append((feed, ServiceError((data.error.cause or data.error).message)))
    for check in result.get_asset_check_evaluations():
        stage, feed = check.asset_key.path
        if stage != "crawled" and not check.passed:
            problems.append((feed, DataError(check.description)))
    return problems
