"""Where Dagster keeps a project's runs, so that `lake run` and `lake dev` see the same ones."""

import os
from pathlib import Path

from lake_assets.config.loading import Project
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import digest
from lake_assets.services.disk import disk_errors

SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
retention:
  sensor:
    purge_after_days:
      skipped: 1
run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    dequeue_interval_seconds: 1
"""


def dagster_home(project: Project) -> Path:
    if chosen := project.environment.get("DAGSTER_HOME"):
        return Path(chosen).expanduser()
    home = project.root / ".lake" / (f"dagster.{project.env}" if project.env else "dagster")
    if not (home / "dagster.yaml").exists():
        with disk_errors("write", home):
            home.mkdir(parents=True, exist_ok=True)
            draft = home / f"dagster.{os.getpid()}"
            draft.write_text(SETTINGS)
            draft.replace(home / "dagster.yaml")
    return home


def erasure_note(home: str) -> str:
    """Names the note of the last change of mask that this home's history was erased for."""
    return f"dagster.{digest(home)}"


def remembers_old_values(lane: Lane, home: str) -> bool:
    return int(lane.notes.get(erasure_note(home), 0)) < lane.state.purged_at
