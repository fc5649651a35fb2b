"""What the tests run on executors, which import this module."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lake_assets.services.storage.local import LocalStore


def executor_process(_=None):
    """The id of the JVM above this Python worker and its daemon."""
    status = Path(f"/proc/{os.getppid()}/stat").read_text()
    executor = int(status.rpartition(")")[2].split()[1])
    assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
    return executor


def throw(error):
    raise error


def cast_to_number(text):
    return pl.Series([text]).cast(pl.Int64)


def measure_blocks(jobs):
    partials = [plan.measure(block) for plan, block in jobs]
    return partials, [partial.rows for partial in partials if partial.rows]


@dataclass(frozen=True)
class DyingStore(LocalStore):
    """Kills its executor once: at the third staged file, written but not yet reported."""

    def write(self, name, data):
        super().write(name, data)
        if name.startswith("_staging/") and len(list(self.list("_staging"))) >= 3:
            executor = executor_process()
            if self.create("died", name.encode()):
                os.kill(executor, signal.SIGKILL)
                os._exit(1)
