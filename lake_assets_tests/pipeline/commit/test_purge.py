"""Masking a loaded column also erases what was recorded about its values."""

import dagster as dg

from lake_assets import build_definitions
from lake_assets.defs.home import create_dagster_home
from lake_assets.ledger import log

LOGIN, LOW, HIGH, TYPO = "Plantedlogin", "7654321", "8765432", "Plantedtypo"
PLANTED = (LOGIN, LOW, HIGH, TYPO)
FEED = """
load: upsert
key: login
columns: {salary: int}
rules: |
  Rules = [ ColumnValues "salary" > 0, Mean "salary" < 8000000 ]
"""
MASKS = "mask: {login: hash, salary: redact}"


def load_in_clear(box, run):
    box.feed("f", FEED)
    box.drop("f/1.csv", f"login,salary\n{LOGIN},{LOW}\n")
    run()
    box.drop("f/2.csv", f"login,salary\nb,{HIGH}\nc,{TYPO}\n")
    run()


def run_in_dagster(box, feed):
    """On the instance that `lake dev` uses."""
    with dg.DagsterInstance.from_config(
        str(create_dagster_home(box.services().project))
    ) as instance:
        job = build_definitions(box.root).resolve_job_def(f"load_{feed}")
        job.execute_in_process(instance=instance, raise_on_error=False)


def in_the_ledger(box):
    ctx = box.context("f")
    bodies = [body for _, body in ctx.services.ledger.entries("f")]
    text = b"".join(map(log.zlib.decompress, [*bodies, ctx.services.ledger.snapshot("f")]))
    return [value for value in PLANTED if value.encode() in text]


def test_the_ledger_and_rule_results_forget_the_values(any_box, monkeypatch):
    monkeypatch.setattr(log, "REPLAY_LIMIT", 0)
    load_in_clear(any_box, lambda: any_box.catch_up("f"))
    assert in_the_ledger(any_box) == list(PLANTED)
    monkeypatch.undo()
    any_box.feed("f", FEED + MASKS)
    any_box.lake("rebuild", "f", "--yes", code=1)
    assert in_the_ledger(any_box) == []
    store = any_box.services().storage
    told = [store.read(file.name).decode() for file in store.list("dqresults")]
    assert len(told) == 3
    told += [any_box.lake("show", "f", name, code=None).output for name in ("1.csv", "2.csv")]
    assert [value for value in PLANTED if value in "".join(told)] == []
    held = any_box.json("show", "f", "2.csv", code=None)
    assert [rule["outcome"] for rule in held["rules"]] == ["Passed", "Failed"]
    any_box.lake("approve", "f", "2.csv", "--yes")
    assert any_box.rows("f", "salary") == [("**********",)] * 2


def test_rebuild_erases_the_feeds_earlier_runs(box):
    box.feed("other")
    box.drop("other/1.csv", "id\n1\n")
    run_in_dagster(box, "other")
    load_in_clear(box, lambda: run_in_dagster(box, "f"))
    assert any(path.startswith(".lake/dagster") for path in box.files_holding(LOGIN))
    box.feed("f", FEED + MASKS)
    assert "Dagster" in box.lake("rebuild", "f", "--yes", code=1).output
    assert box.files_holding(*PLANTED) == []
    with dg.DagsterInstance.from_config(str(box.root / ".lake/dagster")) as instance:
        assert [run.job_name for run in instance.get_runs()] == ["load_other"]
        assert instance.get_latest_materialization_event(dg.AssetKey(["curated", "other"]))


def test_the_maintain_job_erases_them_in_its_own_instance_but_spares_a_users_runs(box):
    def run(job, **options):
        mine = dg.Definitions(
            [dg.asset(lambda: None, key=["warehouse", "mine"])], jobs=[dg.define_asset_job("all")]
        )
        definitions = dg.Definitions.merge(build_definitions(box.root), mine)
        job = definitions.resolve_job_def(job)
        return job.execute_in_process(instance=instance, raise_on_error=False, **options).run_id

    with dg.DagsterInstance.ephemeral() as instance:
        load_in_clear(box, lambda: run("load_f"))
        run("retry", run_config={"ops": {"retry_feed": {"config": {"feed": "f"}}}})
        kept = {run("all")}
        box.feed("f", FEED + MASKS)
        box.lake("rebuild", "f", "--yes", code=1)
        kept |= {run("maintain"), run("load_f"), run("maintain")}
        assert {run.run_id for run in instance.get_runs()} == kept
        assert instance.get_latest_materialization_event(dg.AssetKey(["crawled", "f"]))


def test_damaged_dagster_storage_delays_only_its_own_erasure(box):
    load_in_clear(box, lambda: run_in_dagster(box, "f"))
    settings = box.root / ".lake/dagster/dagster.yaml"
    sound = settings.read_text()
    settings.write_text("telemetry: {enabled: false}\nno_such_key: 1")
    box.feed("f", FEED + MASKS)
    assert "may still show the old values" in box.lake("rebuild", "f", "--yes", code=3).output
    assert not [path for path in box.files_holding(LOGIN) if path.startswith("lake/delta")]
    settings.write_text(sound)
    box.lake("run", code=1)
    assert box.files_holding(*PLANTED) == []
