"""The main job, through the real command."""

import json
import subprocess
import sys

import dagster as dg
import pyarrow.parquet
import pytest

from lake_assets_tests.sandbox import Sandbox


def deliveries(document, feed):
    return {delivery["file"]: delivery for delivery in document["feeds"][feed]["deliveries"]}


def test_a_drifted_file_is_held_with_one_alert_for_all_its_changes(box):
    box.feed("sales")
    box.drop("sales/a.csv", "Order ID,Region,Rep\n1,north,R1\n2,south,R2\n")
    box.lake("run")
    box.drop("sales/b.csv", "Order ID,Region,Channel\n3,01,web\n4,03,shop\n")
    held = deliveries(box.json("run", code=1), "sales")["b.csv"]
    assert (held["id"], held["state"], held["rows"], held["quarantined"]) == (2, "held", 2, 0)
    assert held["reasons"] == [{"kind": "drift", "message": "column rep was dropped"}]
    assert held["changes"] == [
        {"change": "retyped", "column": "region", "from": "string", "to": "bigint"},
        {"change": "dropped", "column": "rep", "from": "string", "to": None},
        {"change": "added", "column": "channel", "from": None, "to": "string"},
    ]
    box.lake("run", code=1)
    (alert,) = box.alerts()
    assert alert["changes"] == held["changes"]
    assert all(
        word in alert["message"]
        for word in ("region", "rep", "channel", "lake approve sales b.csv")
    )
    assert box.rows("sales", "order_id") == [(1,), (2,)]
    assert box.json("status") == box.json("run", code=1)
    assert box.json("schema", "diff", "sales")["changes"] == held["changes"]

    assert "--yes" in box.lake("approve", "sales", code=2).stderr
    box.lake("approve", "sales", "--reason", "agreed", input="y\n")
    assert box.rows("sales", "order_id", "region", "rep", "channel")[2] == (3, "01", None, "web")
    assert box.json("show", "sales", "b.csv")["decisions"][0]["reason"] == "agreed"
    assert len(box.alerts()) == 1


def test_a_failed_rule_loads_nothing_while_its_neighbour_loads(box):
    rule = 'CustomSql "select count(*) from primary where telephone is null and email is null" = 0'
    box.feed("customers", f"mask: {{telephone: keep, email: keep}}\nrules: Rules = [ {rule} ]")
    box.drop("customers/bad.csv", "id,telephone,email\n1,555-010-1111,\n2,,\n")
    box.drop("customers/good.csv", "id,telephone,email\n3,,c@example.com\n")
    found = deliveries(box.json("run", code=1), "customers")
    assert (found["bad.csv"]["state"], found["good.csv"]["state"]) == ("held", "loaded")
    assert [reason["kind"] for reason in found["bad.csv"]["reasons"]] == ["quality"]
    assert box.rows("customers", "id") == [(3,)]
    (results,) = box.root.glob("lake/dqresults/year=*/month=*/day=*/*.json")
    records = [json.loads(line) for line in results.read_text().splitlines()]
    assert [(r["file"], r["rule"], r["outcome"]) for r in records] == [
        ("bad.csv", rule, "Failed"),
        ("good.csv", rule, "Passed"),
    ]
    assert not (box.root / "lake/_staging").exists()


def test_a_run_with_nothing_new_loads_nothing_and_imports_little(box):
    box.feed("f", 'rules: Rules = [ IsComplete "id" ]')
    box.drop("f/a.csv", "id\n1\n")
    box.lake("run")
    head = box.context("f").state.head
    command = [sys.executable, "-X", "importtime", "-m", "lake_assets", "run"]
    run = subprocess.run(command, cwd=box.root, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"dagster", "pyarrow", "boto3", "sqlglot"})
    assert "nothing new" in run.stdout
    assert box.context("f").state.head == head


def test_an_update_file_leaves_the_newest_row_a_key(box):
    box.feed("policies", "load: upsert\nkey: [PolicyID]\norder_by: Updated At")
    box.drop("policies/1.csv", "Policy ID,status,updated_at\nA,new,2024-01-01\nB,new,2024-01-05\n")
    box.lake("run")
    box.drop("policies/2.csv", "Policy ID,status,updated_at\nA,paid,2024-01-02\nB,old,2024-01-02\n")
    box.lake("run")
    sql = "select policy_id, status, _file from policies order by 1"
    expected = [
        {"policy_id": "A", "status": "paid", "_file": "2.csv"},
        {"policy_id": "B", "status": "new", "_file": "1.csv"},
    ]
    assert box.json("query", sql) == box.json("query", "--warehouse", sql) == expected


def test_masked_values_are_nowhere_but_in_the_raw_file(box):
    box.feed("invoices", "mask: {ssn: redact, phone: redact}\ncolumns: {amount: decimal(12,2)}")
    box.drop("invoices/a.csv", "id,ssn,phone,amount\n1,219-09-9999,555-010-7788,12.50\n2,,,3\n")
    box.lake("run")
    assert box.json(
        "query", "--warehouse", "select ssn, phone, amount from invoices order by id"
    ) == [
        {"ssn": "**********", "phone": "**********", "amount": 12.5},
        {"ssn": None, "phone": None, "amount": 3},
    ]
    assert box.files_holding("219-09-9999", "555-010-7788") == []
    (curated,) = box.root.glob("lake/curated/invoices/*.parquet")
    assert pyarrow.parquet.read_metadata(curated).row_group(0).column(0).compression == "SNAPPY"
    (adopted,) = box.root.glob("lake/delta/invoices/*.parquet")
    assert adopted.samefile(curated)


def test_a_dry_run_only_judges(box):
    box.feed("f", 'rules: Rules = [ ColumnValues "n" > 0 ]')
    box.drop("f/a.csv", "n\n1\n")
    box.drop("f/b.csv", "n\n-1\n")
    found = deliveries(box.json("run", "--dry-run", code=1), "f")
    assert [delivery["state"] for delivery in found.values()] == ["loaded", "held"]
    assert box.states("f") == [("a.csv", "pending"), ("b.csv", "pending")]
    assert box.context("f").state.head == 0
    assert not list(box.root.rglob("*.parquet")) and not box.alerts()


def test_a_broken_feed_file_stops_only_its_own_feed(box):
    box.feed("good")
    box.feed("broken", "description: x\nlaod: upsert\n")
    box.drop("good/a.csv", "id\n1\n")
    result = box.lake("run", code=2)
    assert "feeds/broken.yaml:2: laod: unknown key. Did you mean `load`?" in result.stderr
    assert box.rows("good", "id") == [(1,)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "ordres"), "Did you mean `orders`?"),
        (("show", "orders", "x.csv"), "has no delivery x.csv"),
        (("query", "select * from orders"), "has loaded nothing yet"),
        (("query", "selec 1"), "syntax error"),
        (("run", "--env", "prod"), "lake.prod.yaml"),
    ],
)
def test_wrong_usage_exits_2_with_one_json_document(box, arguments, message):
    box.feed("orders")
    assert message in box.json(*arguments, code=2)["error"]


def test_storage_refuses_a_second_ledger(tmp_path):
    shared = {"storage": str(tmp_path / "lake"), "landing": str(tmp_path / "landing")}
    first, second = Sandbox(tmp_path / "first", **shared), Sandbox(tmp_path / "second", **shared)
    for box in (first, second):
        box.feed("f")
    first.drop("f/a.csv", "id\n1\n")
    first.lake("run")
    assert "another ledger" in second.lake("run", code=2).stderr
    assert first.rows("f", "id") == [(1,)]


def test_env_reads_its_own_settings_and_keeps_its_own_ledger(box):
    (box.root / "lake.prod.yaml").write_text("landing: inbox\nwarehouse: none\n")
    box.feed("f")
    box.drop("f/a.csv", "id\n1\n")
    (box.root / "inbox/f").mkdir(parents=True)
    (box.root / "inbox/f/b.csv").write_text("id\n2\n")
    box.lake("run")
    box.lake("--env", "prod", "run")
    assert box.json("query", "select id from f") == [{"id": 1}]
    assert box.json("query", "select id from f", "--env", "prod") == [{"id": 2}]


def test_init_makes_a_private_key_once(tmp_path):
    box = Sandbox(tmp_path)
    (tmp_path / ".env").unlink()
    box.feed("f", "mask: {email: hash}")
    assert "LAKE_MASK_KEY" in box.lake("run", code=2).stderr
    box.lake("init")
    key = (tmp_path / ".env").read_text()
    box.lake("init")
    assert (tmp_path / ".env").read_text() == key
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert ".env" in (tmp_path / ".gitignore").read_text().split()
    box.lake("run")


def test_the_demo_tells_its_story(box, tmp_path):
    output = box.lake("demo", str(tmp_path / "demo")).stdout
    assert "**********" in output and "column rep was dropped" in output
    assert Sandbox(tmp_path / "demo").states("customers") == [
        ("a.csv", "loaded"),
        ("b.csv", "held"),
    ]
    with dg.DagsterInstance.from_config(str(tmp_path / "demo/.lake/dagster")) as instance:
        runs = [(run.job_name, run.is_success) for run in instance.get_runs()]
    assert runs == [("load_policies", True), ("load_sales", True)]
    assert "not empty" in box.lake("demo", str(tmp_path / "demo"), code=2).stderr
