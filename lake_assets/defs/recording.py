"""The Dagster run of `lake run`, in a process of its own: its steps wait for their outcomes.

Standard input brings pickles: a `Run`, each step's outcome, then None; and so on until it ends.
"""

import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import dagster as dg
from filelock import FileLock

from lake_assets.defs.events import Events, events_of
from lake_assets.defs.specs import step_specs
from lake_assets.errors import ServiceError
from lake_assets.views.records import Outcome, Outline

OPENING_SECONDS = 60
_CUT_SHORT = Outcome(failure=ServiceError("`lake run` ended before this step did. Run it again."))


def record_runs() -> None:
    for home, outlines in _messages():
        with open_instance(home) as instance:
            _record(instance, outlines, _messages())


def open_instance(home: str) -> dg.DagsterInstance:
    # Dagster makes its databases on first use, and two processes doing so would collide.
    with FileLock(f"{home}/opening.lock", timeout=OPENING_SECONDS):
        return dg.DagsterInstance.from_config(home)


def _messages() -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while (message := pickle.load(sys.stdin.buffer)) is not None:
            yield message


def _record(instance: dg.DagsterInstance, outlines: list[Outline], messages: Iterator[Any]) -> None:
    outcomes: dict[tuple[str, str], Outcome] = {}

    def waiting_for(outline: Outline, step: str) -> dg.AssetsDefinition:
        @dg.multi_asset(**step_specs(outline, step))
        def wait(context: dg.AssetExecutionContext) -> Events:
            while (outline.feed, step) not in outcomes and (message := next(messages, None)):
                outcomes.update(message)
            outcome = outcomes.get((outline.feed, step), _CUT_SHORT)
            yield from events_of(context, outline.feed, outcome)

        return wait

    assets = [waiting_for(outline, step) for outline in outlines for step in outline.steps]
    job = dg.Definitions(assets, jobs=[dg.define_asset_job("lake_run")]).resolve_job_def("lake_run")
    job.execute_in_process(
        instance=instance,
        raise_on_error=False,
        run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
    )
    for _ in messages:
        pass
