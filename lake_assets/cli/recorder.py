"""Has a second process record the run in Dagster, whose start takes as long as a large file."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lake_assets.errors import ServiceError

if TYPE_CHECKING:
    from lake_assets.config.loading import Project
    from lake_assets.views.records import Outcome, Outline

# How long the command waits for the record, once the work is done.
PATIENCE_SECONDS = 90
SECONDS_A_STEP = 3


class Recorder:
    """It starts at once, so as to be ready, and is stopped if there was nothing to record."""

    def __init__(self) -> None:
        self._home: Path | None = None
        self._failure: ServiceError | None = None
        self._patience = PATIENCE_SECONDS
        self._complaints = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lake_assets.defs.recorder"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._complaints,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # after Ctrl-C it is still there to mark the run as failed
        )
        # A pipe holds little, and the work must not wait for a reader that is still starting.
        self._sender = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._home is None:
            self._process.kill()
        self._wait()
        self._complaints.close()

    def begin(self, project: "Project", outlines: list["Outline"]) -> None:
        from lake_assets.defs.home import dagster_home

        self._send(None)
        try:
            self._home = self._home or dagster_home(project)
        except ServiceError as error:
            self._failure = error
        self._send((str(self._home), outlines))

    def record(self, feed: str, step: str, outcome: "Outcome") -> None:
        self._patience += SECONDS_A_STEP
        self._send({(feed, step): outcome})

    def finish(self) -> ServiceError | None:
        """Why the record is not whole, if it is not."""
        if not (self._home and self._wait()):
            return self._failure
        self._complaints.seek(0)
        said = self._complaints.read().strip().rpartition("\n")[2]
        cause = said if said and self._process.returncode > 0 else "its process hung or was killed"
        return ServiceError(
            f"Dagster could not record this run in {self._home}: {cause}\n"
            "No data is affected. That folder holds only the history of runs, so it can be deleted."
        )

    def _send(self, message: object) -> None:
        if self._home:
            self._sender.submit(self._write, pickle.dumps(message))

    def _write(self, message: bytes) -> None:
        assert self._process.stdin
        self._process.stdin.write(message)
        self._process.stdin.flush()

    def _wait(self) -> int:
        """A write that fails is ignored, since the exit code tells."""
        assert self._process.stdin
        deadline = threading.Timer(self._patience, self._process.kill)
        deadline.start()
        try:
            self._sender.shutdown()
            with suppress(OSError):
                self._process.stdin.close()
            return self._process.wait()
        finally:
            deadline.cancel()
