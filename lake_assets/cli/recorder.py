"""Has a second process record the run in Dagster, whose start takes as long as a large file."""

import os
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lake_assets.errors import ServiceError

if TYPE_CHECKING:
    from lake_assets.views.records import Outcome, Outline


class Recorder:
    """It starts at once, so as to be ready, and is stopped if there was nothing to record."""

    def __init__(self) -> None:
        self._home: Path | None = None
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

    def begin(self, home: Path, outlines: list["Outline"]) -> None:
        if self._home:
            self._send(None)
        self._home = home
        self._send((str(home), outlines))

    def record(self, feed: str, step: str, outcome: "Outcome") -> None:
        self._send({(feed, step): outcome})

    def finish(self) -> ServiceError | None:
        if not (self._home and self._wait()):
            return None
        self._complaints.seek(0)
        cause = self._complaints.read().strip().rpartition("\n")[2] or "its process was killed"
        return ServiceError(
            f"Dagster could not record this run in {self._home}: {cause}\n"
            "No data is affected. That folder holds only the history of runs, so it can be deleted."
        )

    def _send(self, message: object) -> None:
        self._sender.submit(self._write, pickle.dumps(message))

    def _write(self, message: bytes) -> None:
        assert self._process.stdin
        self._process.stdin.write(message)
        self._process.stdin.flush()

    def _wait(self) -> int:
        assert self._process.stdin
        self._sender.shutdown()
        with suppress(OSError):  # its exit code tells
            self._process.stdin.close()
        return self._process.wait()
