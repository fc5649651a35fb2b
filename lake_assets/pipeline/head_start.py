"""Begins a run's work while Dagster is still starting, which takes as long as a large file does."""

import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from lake_assets.config.loading import Feed, Project
from lake_assets.pipeline import steps
from lake_assets.pipeline.arrival import Arrival
from lake_assets.pipeline.lane import Lane
from lake_assets.services.connect import Services

# The engine needs the interpreter between native calls, and by default waits 5 ms each time.
SWITCH_SECONDS = 0.0002


class HeadStart:
    """Stands in for `steps`: each call gives the outcome of the step that was begun for it."""

    def __init__(
        self, project: Project, feeds: Sequence[Feed], listed: Mapping[str, Sequence[Arrival]]
    ) -> None:
        services = Services(project)
        lanes = [Lane(feed, services) for feed in feeds]
        self._outcomes: dict[tuple[str, Callable[..., Any]], Future[Any]] = {
            (lane.name, step): Future()
            for lane in lanes
            for step in (steps.ingest, steps.update_delta)
        }
        self._thread = threading.Thread(target=self._work, args=(lanes, listed), daemon=True)
        self._thread.start()

    def ingest(self, lane: Lane, settle: float = 0) -> steps.Ingested:
        return self._outcome(lane, steps.ingest)

    def update_delta(self, lane: Lane) -> bool:
        return self._outcome(lane, steps.update_delta)

    def finish(self) -> None:
        self._thread.join()

    def _outcome(self, lane: Lane, step: Callable[..., Any]) -> Any:
        try:
            return self._outcomes[lane.name, step].result()
        finally:
            lane.refresh()

    def _work(self, lanes: Sequence[Lane], listed: Mapping[str, Sequence[Arrival]]) -> None:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(SWITCH_SECONDS)
        for lane in lanes:
            for step, more in ((steps.ingest, (0, listed[lane.name])), (steps.update_delta, ())):
                outcome = self._outcomes[lane.name, step]
                try:
                    outcome.set_result(step(lane, *more))
                except BaseException as error:
                    outcome.set_exception(error)
                    break
        sys.setswitchinterval(usual)
