"""Times whole processes. Memory is read from /proc, so this needs Linux."""

import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from lake_assets.offline import OFFLINE_ENVIRONMENT

ENVIRONMENT = {
    **{
        name: text for name, text in os.environ.items() if not re.match("AWS_|DAGSTER_|LAKE_", name)
    },
    **OFFLINE_ENVIRONMENT,
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "GX_ANALYTICS_ENABLED": "false",
    "DO_NOT_TRACK": "1",
}


class Failed(Exception):
    """A command failed or its output was wrong, so its time means nothing."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str = ""


def timed(command: Sequence[object], cwd: Path, environment=None, code: int = 0) -> Timing:
    words, peaks, ended = [str(word) for word in command], [0], threading.Event()

    def watch_memory(pid: int) -> None:
        # A child's ru_maxrss starts at its parent's, and the parent holds whole tables.
        while not ended.wait(0.02):
            with suppress(OSError):
                status = Path(f"/proc/{pid}/status").read_text()
                if found := re.search(r"VmHWM:\s*(\d+)", status):
                    peaks.append(int(found[1]) * 1024)

    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        before, start = os.times(), time.perf_counter()
        env = ENVIRONMENT | (environment or {})
        with subprocess.Popen(words, cwd=cwd, env=env, stdout=out, stderr=errors) as process:
            watcher = threading.Thread(target=watch_memory, args=(process.pid,), daemon=True)
            watcher.start()
            try:
                os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # keeps its /proc entry
                seconds = time.perf_counter() - start
            finally:
                ended.set()
                watcher.join()
        out.seek(0)
        errors.seek(0)
        output = out.read()
        if process.returncode != code:
            said = output[-2000:] + errors.read()[-3000:]
            raise Failed(f"{' '.join(words)[:300]} exited with {process.returncode}:\n{said}")
    cpu_seconds = sum(os.times()[2:4]) - sum(before[2:4])
    return Timing(seconds, cpu_seconds, max(peaks) / 1e6, output)


def medians(repeat: int, *sides: Callable[[], Timing]) -> list[Timing]:
    """The sides take turns, so that a slow minute on the machine costs each of them alike."""
    rounds = [[side() for side in sides] for _ in range(repeat)]
    return [
        Timing(
            median(run.seconds for run in runs),
            median(run.cpu_seconds for run in runs),
            max(run.megabytes for run in runs),
        )
        for runs in zip(*rounds, strict=True)
    ]
