"""Rivals, crashes and faults of our own: none is put down to the sender."""

import signal
import tempfile
import threading
import time

import pytest

from lake_assets.ledger import lease
from lake_assets.ledger.checkpoints import BEING_READ
from lake_assets.pipeline.validate import batch, crashes
from lake_assets_tests.backups import named_command


def test_a_slow_read_keeps_its_lease_against_rivals_on_other_machines(
    any_box, monkeypatch, tmp_path
):
    box, read, reads = any_box, batch.Batch.read, []
    for name, seconds in {"HEARTBEAT": 0.1, "LEASE": 2.0, "WAIT": 0.7}.items():
        monkeypatch.setattr(lease, f"{name}_SECONDS", seconds)

    def slowly(self):
        reads.append(self)
        if len(reads) == 1:
            box.drop("f/b.csv", "id\n2\n")
            monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
            for _ in range(4):
                with pytest.raises(lease.Busy, match="still loading f"):
                    box.catch_up("f")
        read(self)

    monkeypatch.setattr(batch.Batch, "read", slowly)
    box.feed("f")
    box.drop("f/a.csv", "id\n1\n")
    assert box.catch_up("f")["a.csv"].state == "loaded"
    assert len(reads) == 1 and not box.alerts()
    box.catch_up("f")
    assert box.rows("f", "id") == [(1,), (2,)]


def test_of_many_that_race_one_at_a_time_has_the_lease(any_box):
    any_box.feed("f")
    inside, most = [], []

    def take():
        with any_box.context("f").lease():
            inside.append(1)
            time.sleep(0.02)
            most.append(len(inside))
            inside.pop()

    threads = [threading.Thread(target=take) for _ in range(5)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert most == [1] * 5


def test_a_stopped_process_loses_its_lease(box, monkeypatch):
    box.configure(warehouse="none")
    box.feed("f")
    box.drop("f/1.csv", "id\n" + "".join(f"{i}\n" for i in range(300_000)))
    with box.process("run") as run:
        while run.poll() is None and not box.context("f").checkpoints[BEING_READ]:
            time.sleep(0.005)
        time.sleep(0.02)
        run.send_signal(signal.SIGSTOP)
        try:
            real = time.time
            monkeypatch.setattr(time, "time", lambda: real() + lease.LEASE_SECONDS)
            box.catch_up("f")
        finally:
            run.send_signal(signal.SIGCONT)
        assert run.wait() == 0, run.stdout.read()
    assert box.delta("f")["id"].sort().to_list() == list(range(300_000))


def failing_on(name, error, monkeypatch):
    read = batch.Batch.read

    def failing(self):
        if any(delivery.file == name for delivery in self._deliveries):
            raise error
        read(self)

    monkeypatch.setattr(batch.Batch, "read", failing)


@pytest.mark.parametrize(("feed", "loaded"), [("", "ac"), ("load: upsert\nkey: id", "a")])
@pytest.mark.parametrize("kind", [MemoryError, KeyError])
def test_a_fault_of_ours_is_exit_3_and_a_later_retry(box, monkeypatch, caplog, kind, feed, loaded):
    box.feed("f", feed)
    for name in "abc":
        box.drop(f"f/{name}.csv", f"id\n{name}\n")
    failing_on("b.csv", kind("Planted-" + "Secret"), monkeypatch)
    for _ in range(2):
        said = box.lake("run", code=3).output
    assert f"reading b.csv failed: {kind.__name__}" in said
    assert "in failing" in caplog.text and "Planted-Secret" not in said + caplog.text
    assert box.rows("f", "id") == [(name,) for name in loaded]
    assert (len(box.alerts("run_failed")), box.alerts("held")) == (1, [])
    monkeypatch.undo()
    box.lake("run")
    assert box.rows("f", "id") == [("a",), ("b",), ("c",)]


KILLS_ON_B = """
import os
from lake_assets.pipeline.validate.batch import Batch
read = Batch.read
def deadly(self):
    if any(delivery.file == "b.csv" for delivery in self._deliveries):
        os.kill(os.getpid(), 9)
    read(self)
Batch.read = deadly
from lake_assets.__main__ import run
run()
"""


def test_a_file_that_kills_the_process_starves_neither_its_feed_nor_another(box):
    for feed, names in (("f", "abc"), ("g", "z")):
        box.feed(feed)
        for name in names:
            box.drop(f"{feed}/{name}.csv", f"id\n{name}\n")
    for attempt in range(crashes.MOST_CRASHES):
        with box.process("run", script=KILLS_ON_B) as run:
            assert run.wait() == -9, run.stdout.read()
        assert not attempt or box.rows("g", "id") == [("z",)]
    result = box.lake("run", code=3)
    assert box.states("f") == [("a.csv", "loaded"), ("b.csv", "pending"), ("c.csv", "loaded")]
    box.lake(*named_command(result))
    assert box.rows("f", "id") == [("a",), ("b",), ("c",)]
