"""A feed's outline, as Dagster's specs."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, pairwise
from typing import Any

import dagster as dg

from lake_assets.config.cron import ticks
from lake_assets.defs.keys import op_name
from lake_assets.views.records import Outline


def step_specs(outline: Outline, step: str) -> dict[str, Any]:
    """The arguments of `multi_asset` for one step."""
    stages = {(name, outline.feed): outline.stages[name] for name in outline.steps[step]}
    return {
        "name": op_name(step, outline.feed),
        "can_subset": True,
        "specs": [
            dg.AssetSpec(
                key,
                deps=[dg.AssetKey(other) for other in stage.after],
                description=stage.description,
                group_name=outline.feed,
                owners=outline.owners,
                kinds=stage.kinds,
                freshness_policy=_freshness(outline.expect) if key[0] == "raw" else None,
                skippable=True,
            )
            for key, stage in stages.items()
        ],
        "check_specs": [
            dg.AssetCheckSpec(name, asset=key, description=description, blocking=blocking)
            for key, stage in stages.items()
            for name, description, blocking in stage.checks
        ],
    }


def _freshness(expect: timedelta | str | None) -> dg.FreshnessPolicy | None:
    if isinstance(expect, timedelta):
        return dg.FreshnessPolicy.time_window(expect)
    return _deadlines(expect) if expect else None


@cache  # Dagster walks a thousand ticks for each policy, and feeds share their schedules
def _deadlines(schedule: str) -> dg.FreshnessPolicy | None:
    """Dagster's window before a deadline can be no longer than the shortest gap between two."""
    gaps = pairwise(islice(ticks(schedule, datetime.now(UTC)), 100))
    # Its cron dialect is narrower than ours; the `late` alert does not depend on it.
    with suppress(Exception):
        return dg.FreshnessPolicy.cron(schedule, min(later - earlier for earlier, later in gaps))
    return None
