"""What runs load, and what they show."""

import dagster as dg
import pytest

from lake_assets_tests.sandbox import step

RULES = """
rules: |
  Rules = [ ColumnValues "n" > 0, RowCount > 5 labels=["severity"="warn"] ]
"""


def failed(result):
    evaluations = result.get_asset_check_evaluations()
    return {check.check_name: check.severity.value for check in evaluations if not check.passed}


def shown(result):
    events = result.get_asset_materialization_events()
    return {
        event.asset_key.path[0]: {k: v.value for k, v in event.materialization.metadata.items()}
        for event in events
    }


def records(table):
    return [tuple(record.data.values()) for record in table.records]


def test_a_failed_check_blocks_only_when_nothing_may_go_on(box, dagster):
    box.feed("orders", RULES)
    box.drop("orders/a.csv", "n\n-1\n")
    alone = dagster.run("load_orders")
    assert not alone.success and set(shown(alone)) == {"raw", "crawled"}
    assert failed(alone) == {"ColumnValues_n": "ERROR", "RowCount": "WARN", "nothing_held": "ERROR"}

    box.drop("orders/b.csv", "n\n-2\n")
    box.drop("orders/c.csv", "n\n3\n")
    mixed = dagster.run("load_orders")
    assert mixed.success and box.rows("orders", "n") == [(3,)]
    assert failed(mixed) == {"ColumnValues_n": "WARN", "RowCount": "WARN", "nothing_held": "ERROR"}

    box.drop("orders/d.csv", "n\n" + "4\n" * 6)
    assert failed(dagster.run("load_orders")) == {"nothing_held": "ERROR"}


@pytest.mark.parametrize(
    ("check", "content"),
    [("readable", 'n,m\n1,"open\n'), ("personal_data", "n,m,ssn\n1,2,900-11-2222\n")],
)
def test_each_gate_has_its_check_and_no_run_log_quotes_the_file(box, dagster, check, content):
    box.feed("orders")
    box.drop("orders/a.csv", content)
    result = dagster.run("load_orders")
    assert failed(result) == {check: "ERROR", "nothing_held": "ERROR"}
    log = repr(dagster.instance.all_logs(result.run_id))
    assert "a.csv" in log and "900-11" not in log


@pytest.mark.parametrize("stage", ["curated", "delta", "warehouse"])
def test_the_gate_holds_when_a_later_asset_is_launched_alone(box, dagster, stage):
    box.feed("orders", RULES)
    box.drop("orders/a.csv", "n\n1\n")
    box.catch_up("orders")
    box.drop("orders/b.csv", "n\n-1\n")
    step(box.context("orders"), "ingest")
    box.drop("orders/c.csv", "n\n-2\n")  # not judged yet
    assert dagster.run("load_orders", asset_selection=[dg.AssetKey([stage, "orders"])]).success
    assert box.rows("orders", "n") == [(1,)]


def test_assets_show_schema_lineage_counts_preview_and_drift(box, dagster):
    box.feed(
        "orders",
        """
        mask: {ssn: redact}
        derive: {net: amount - tax}
        drift: evolve
        expect: 1 day
        rules: 'Rules = [ Mean "amount" > 0 ]'
        """,
    )
    box.drop("orders/a.csv", "ssn,amount,tax\n900-11-2222,10,1\n")
    box.catch_up("orders")
    box.drop("orders/b.csv", "ssn,amount,tax,note\n900-11-3333,30,2,**[x](y)**\n")
    result = dagster.run("load_orders")
    facts = shown(result)
    assert records(facts["crawled"]["drift"]) == [("b.csv", "added", "note", "", "string")]
    curated = facts["curated"]
    assert set(records(curated["preview"])[0]) == {"**********", "30", "2", "28", "**[x](y)**"}
    read = curated["dagster/column_lineage"].deps_by_column["net"]
    assert [column.column_name for column in read] == ["amount", "tax"]
    for stage in ("curated", "delta", "warehouse"):
        columns = facts[stage]["dagster/column_schema"].columns
        assert {c.name: c.tags for c in columns if c.tags} == {"ssn": {"masked": "redact"}}
        assert facts[stage]["dagster/row_count"] == 2
    (mean,) = (c for c in result.get_asset_check_evaluations() if c.check_name == "Mean_amount")
    assert mean.metadata["Column.amount.Mean"].value == 30
    assert "900-11" not in repr(dagster.instance.all_logs(result.run_id))
    assert "raw" not in shown(dagster.run("load_orders")), "an idle run would look like a delivery"
