"""Alerts as lines of JSON in a local file."""

import fcntl
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from lake_assets.services.alerts import Alert
from lake_assets.services.disk import disk_errors


@dataclass(frozen=True)
class FileAlerts:
    path: Path

    def send(self, alert: Alert) -> None:
        line = json.dumps(asdict(alert)).encode() + b"\n"
        with disk_errors("write", self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("a+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                size = file.seek(0, os.SEEK_END)
                if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                    # A write that was cut off failed, so its alert comes again in full.
                    file.seek(0)
                    file.truncate(file.read().rfind(b"\n") + 1)
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
