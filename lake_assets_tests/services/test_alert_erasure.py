"""Erasing one feed's messages from the alerts file loses no alert."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from lake_assets.errors import ServiceError
from lake_assets.services.alerts import Alert
from lake_assets.services.alerts.file import FileAlerts


def alert(id, feed):
    return Alert(str(id), "2026-01-01T00:00:00Z", feed, "held", "held", "a quoted cell")


def messages(path):
    return {a["id"]: a["message"] for a in map(json.loads, path.read_text().splitlines())}


def test_writers_lose_nothing_to_an_erasure(tmp_path):
    alerts = FileAlerts(path := tmp_path / "alerts.jsonl")
    alerts.send(alert("old", "f"))
    path.chmod(0o600)
    with ThreadPoolExecutor(6) as pool:
        jobs = [
            pool.submit(alerts.send, alert(id, "g"))
            if id % 3
            else pool.submit(alerts.erase, "f", ["held"], "erased")
            for id in range(90)
        ]
    assert not any(job.exception() for job in jobs)
    kept = {str(id): "a quoted cell" for id in range(90) if id % 3}
    assert messages(path) == {"old": "erased"} | kept
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_erasure_that_was_cut_short_harms_nothing_and_is_repeated(tmp_path):
    alerts = FileAlerts(path := tmp_path / "alerts.jsonl")
    alerts.send(alert(1, "f"))
    (draft := tmp_path / ".alerts.jsonl.draft").mkdir()
    with pytest.raises(ServiceError):
        alerts.erase("f", ["held"], "erased")
    assert messages(path) == {"1": "a quoted cell"}
    draft.rmdir()
    draft.write_text('{"id": "1", "fe')
    with path.open("a") as file:
        file.write('{"id": "2", "feed": "f", "message": "a quoted ce')
    alerts.erase("f", ["held"], "erased")
    assert messages(path) == {"1": "erased"}
    assert list(tmp_path.iterdir()) == [path]
