"""What Dagster learns of `lake run`, which a second process tells it."""

import signal
import time

import dagster as dg
import pytest
from filelock import FileLock

from lake_assets.cli import recorder
from lake_assets.pipeline.lease import lease

FEED = 'load: upsert\nkey: id\nrules: Rules = [ ColumnValues "n" > 0 ]'
EVENT = dg.DagsterEventType


def history(box):
    """Each run's status and events, oldest first."""
    with dg.DagsterInstance.from_config(str(box.root / ".lake/dagster")) as instance:
        return [
            (run.status.value, [e.dagster_event for e in instance.all_logs(run.run_id)])
            for run in reversed(instance.get_runs())
        ]


def shown(events):
    """The assets made with their metadata's labels, and the checks with their outcomes."""
    of = {kind: [e for e in events if e and e.event_type == kind] for kind in EVENT}
    made = [e.step_materialization_data.materialization for e in of[EVENT.ASSET_MATERIALIZATION]]
    checks = [e.event_specific_data for e in of[EVENT.ASSET_CHECK_EVALUATION]]
    return (
        {m.asset_key.to_user_string(): sorted(m.metadata) for m in made},
        {(c.asset_key.path[0], c.check_name): (c.passed, c.severity) for c in checks},
    )


@pytest.mark.parametrize(
    ("rows", "code", "status", "stages"), [("1,5", 0, "SUCCESS", 5), ("1,-5", 1, "FAILURE", 2)]
)
def test_the_ui_shows_what_the_feeds_own_job_would(box, dagster, rows, code, status, stages):
    for name in ("a", "b"):
        box.feed(name, FEED)
        box.drop(f"{name}/1.csv", f"id,n\n{rows}\n")
    box.lake("run", "a", code=code)
    [(recorded, events)] = history(box)
    assets, checks = shown(events)
    assert (recorded, len(assets)) == (status, stages)
    job_assets, job_checks = shown(dagster.run("load_b").all_events)
    assert assets == {key[:-1] + "a": labels for key, labels in job_assets.items()}
    assert checks == job_checks


def test_a_feed_that_rules_read_runs_first_and_a_failure_stops_only_its_own_feed(box):
    box.feed("customers")
    box.feed("orders", "references: {c: customers}")
    box.feed("broken")
    (box.root / "lake/delta").mkdir(parents=True)
    (box.root / "lake/delta/broken").write_text("in the way")
    for name in ("customers", "orders", "broken"):
        box.drop(f"{name}/1.csv", "id\n1\n")
    assert "delta/broken" in box.lake("run", code=3).output
    (first, early), (second, late) = history(box)
    assert (first, second) == ("FAILURE", "SUCCESS")
    assert "warehouse/customers" in shown(early)[0] and "warehouse/orders" in shown(late)[0]
    [failure] = [e for e in early if e and e.event_type == EVENT.STEP_FAILURE]
    assert "delta/broken" in failure.step_failure_data.user_failure_data.description


def test_an_idle_run_leaves_no_trace(box):
    box.feed("f")
    box.lake("run")
    assert not (box.root / ".lake/dagster").exists()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_cut_short_shows_as_failed(box, stop):
    def wait_for(status):
        deadline = time.monotonic() + 60
        while [each for each, _ in history(box)] != ["SUCCESS", status]:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    box.feed("f")
    box.drop("f/1.csv", "id\n1\n")
    box.lake("run")
    box.drop("f/2.csv", "id\n2\n")
    with lease(box.lane("f")), box.process("run") as run:
        wait_for("STARTED")
        run.send_signal(stop)
        assert "Traceback" not in run.communicate()[0]
    wait_for("FAILURE")
    box.lake("run")
    assert box.rows("f", "id") == [(1,), (2,)]


def test_rows_load_though_dagsters_storage_is_damaged(box):
    box.feed("f")
    box.drop("f/1.csv", "id\n1\n")
    (box.root / ".lake/dagster/history").mkdir(parents=True)
    (box.root / ".lake/dagster/history/runs.db").write_text("not a database" * 100)
    said = box.lake("run", code=3).output
    assert "could not record" in said and "not a database" in said and ".lake/dagster" in said
    assert box.rows("f", "id") == [(1,)]


def test_a_file_in_the_project_cannot_stand_in_for_a_library(box, monkeypatch):
    box.feed("f")
    box.drop("f/1.csv", "id\n1\n")
    (box.root / "dagster.py").write_text("raise SystemExit('the wrong one')")
    monkeypatch.chdir(box.root)
    box.lake("run")
    assert [status for status, _ in history(box)] == ["SUCCESS"]


def test_rows_load_though_dagsters_folder_cannot_be_made(box):
    box.feed("f")
    box.drop("f/1.csv", "id\n1\n")
    (box.root / ".lake").mkdir()
    (box.root / ".lake/dagster").touch()
    assert ".lake/dagster" in box.lake("run", code=3).output
    assert box.rows("f", "id") == [(1,)]


def test_the_command_does_not_wait_for_dagster_for_ever(box, monkeypatch):
    monkeypatch.setattr(recorder, "PATIENCE_SECONDS", 2)
    monkeypatch.setattr(recorder, "SECONDS_A_STEP", 0)
    box.feed("f")
    box.drop("f/1.csv", "id\n1\n")
    with FileLock(box.root / ".lake/dagster/opening.lock"):
        assert "hung" in box.lake("run", code=3).output
    assert box.rows("f", "id") == [(1,)]
