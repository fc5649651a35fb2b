"""`lake setup`, `doctor`, `catalog add` and `watch`."""

import json
from dataclasses import replace

import polars as pl
import pytest
from click.testing import CliRunner

from lake_assets.cli import main
from lake_assets.config.loading import Project
from lake_assets.services.aws import clients
from lake_assets.services.catalog import Table
from lake_assets.services.connect import Services
from lake_assets_tests.services import faults

ACCOUNT = "us-east-1:123456789012"


@pytest.fixture
def lake(tmp_path):
    def run(*words, exits=0):
        result = CliRunner().invoke(main, [*words, "--project", str(tmp_path), "--json"])
        assert result.exit_code == exits, (result.output, result.exception)
        return json.loads(result.stdout)

    (tmp_path / "feeds").mkdir()
    return run


def write(folder, name, **settings):
    (folder / name).write_text(json.dumps(settings))


def having(document, status):
    return {part["part"]: part["detail"] for part in document["parts"] if part["status"] == status}


@pytest.fixture
def name(tmp_path, lake, aws, unique_name):
    """A project with every AWS part, each called by this name."""
    write(
        tmp_path,
        "lake.yaml",
        landing=f"s3://{unique_name}/landing",
        storage=f"s3://{unique_name}/lake",
        catalog={"type": "glue", "database": unique_name},
        ledger={"type": "dynamodb", "table": unique_name},
        alerts=[{"type": "sns", "topic_arn": f"arn:aws:sns:{ACCOUNT}:{unique_name}"}],
        metrics="cloudwatch",
        warehouse="none",
    )
    queue = f"{aws['AWS_ENDPOINT_URL']}/123456789012/{unique_name}"
    source = {"queue": queue, "archive": f"s3://{unique_name}-old/orders"}
    write(tmp_path, "feeds/orders.yaml", source=source)
    return unique_name


@pytest.fixture
def rig(monkeypatch):
    """Applies a function to each AWS client that a command makes."""

    def install(prepare):
        make = clients.Aws._new_client

        def rigged(self, service, region):
            prepare(service, client := make(self, service, region))
            return client

        monkeypatch.setattr(clients.Aws, "_new_client", rigged)

    return install


def test_setup_makes_what_doctor_misses_and_only_once(lake, name, aws_client):
    missed = having(lake("doctor", exits=3), "failed")
    assert len(missed) == 5
    assert all("run `lake setup`" in detail for detail in missed.values())
    assert len(having(lake("setup"), "created")) == 7
    assert having(lake("setup"), "created") == {}
    assert lake("doctor", "--send-alerts")["ok"]
    keys = aws_client("s3").list_objects_v2(Bucket=name)["Contents"]
    assert [key["Key"] for key in keys] == ["lake/_ledger.json"]


def test_the_policy_names_only_this_projects_resources(lake, name, aws_client):
    statements = {s["Sid"]: s for s in lake("setup", "--print")["iam_policy"]["Statement"]}
    assert {sid: statement["Resource"] for sid, statement in statements.items()} == {
        "List": [f"arn:aws:s3:::{name}", f"arn:aws:s3:::{name}-old"],
        "ReadSources": [f"arn:aws:s3:::{name}/landing/*"],
        "RemoveArchivedSources": [f"arn:aws:s3:::{name}/landing/orders/*"],
        "Archive": [f"arn:aws:s3:::{name}-old/orders/*"],
        "Storage": [f"arn:aws:s3:::{name}/lake/*"],
        "FindUnfinishedUploads": [f"arn:aws:s3:::{name}"],
        "Ledger": [f"arn:aws:dynamodb:{ACCOUNT}:table/{name}"],
        "Catalog": [
            f"arn:aws:glue:{ACCOUNT}:{resource}"
            for resource in (
                "catalog",
                *(f"database/{name}", f"table/{name}/*"),
                *(f"database/{name}_raw", f"table/{name}_raw/*"),
            )
        ],
        "Alerts": [f"arn:aws:sns:{ACCOUNT}:{name}"],
        "Events": [f"arn:aws:sqs:{ACCOUNT}:{name}"],
        "Metrics": ["*"],
    }
    assert name not in [bucket["Name"] for bucket in aws_client("s3").list_buckets()["Buckets"]]


def test_the_policy_allows_all_that_doctor_does(lake, name, rig):
    allowed = {action for s in lake("setup")["iam_policy"]["Statement"] for action in s["Action"]}
    sent = {}
    rig(lambda service, client: sent.update({service: faults.record(client)}))
    lake("doctor", "--send-alerts")
    used = {f"{service}:{operation}" for service in sent for operation in sent[service]}
    known_otherwise = {"s3:ListObjectsV2", "s3:HeadObject", "s3:CopyObject", "s3:DeleteObjects"}
    assert used - allowed == known_otherwise


def test_doctor_names_a_missing_permission_and_goes_on(lake, name, rig):
    lake("setup")
    denied = "AccessDeniedException"
    rig(lambda service, client: service == "glue" and faults.refuse(client, "UpdateTable", denied))
    report = lake("doctor", exits=3)
    assert list(having(report, "failed")) == ["catalog"]
    assert "need glue:UpdateTable" in having(report, "failed")["catalog"]
    assert "metrics" in having(report, "ok")


def test_a_local_project_needs_no_policy_and_a_broken_feed_is_reported(lake, tmp_path):
    write(tmp_path, "feeds/orders.yaml")
    assert lake("doctor")["ok"]
    assert lake("setup")["iam_policy"] is None
    assert (tmp_path / "landing" / "orders").is_dir()
    write(tmp_path, "feeds/broken.yaml", lod="append")
    report = lake("doctor", exits=2)
    assert "Did you mean `load`" in having(report, "failed")["feed broken"]
    assert {"feed orders", "warehouse"} <= set(having(report, "ok"))


def test_setup_prints_snowflake_grants_and_no_secret(lake, tmp_path):
    names = {"account": "a", "user": "u", "database": "dw", "schema": "raw", "role": "loader"}
    write(tmp_path, "lake.yaml", warehouse={"type": "snowflake", "password": "SECRET", **names})
    printed = lake("setup", "--print")
    assert any("CREATE TABLE" in grant for grant in printed["snowflake_grants"])
    assert "SECRET" not in json.dumps(printed)


def test_catalog_add_registers_a_delta_table_in_glue(lake, name, tmp_path, aws_client):
    lake("setup")
    store = Services(Project(tmp_path)).store(f"s3://{name}/theirs/WebClicks")
    frame = pl.DataFrame({"day": ["a"], "n": [1], "tags": [[{"weight": 0.5}]]})
    options = {"storage_options": store.delta_options()}
    frame.write_delta(store.url(), delta_write_options={"partition_by": ["day"]}, **options)
    added = lake("catalog", "add", store.url())
    assert (added["table"], added["partition_keys"]) == (f"{name}.web_clicks", ["day"])
    assert added["columns"] == {
        "day": "string",
        "n": "bigint",
        "tags": "array<struct<weight:double>>",
    }
    form = aws_client("glue").get_table(DatabaseName=name, Name="web_clicks")["Table"]
    assert form["StorageDescriptor"]["SerdeInfo"]["Parameters"]["path"] == store.url()


def test_catalog_add_refuses_a_plain_folder_and_a_name_that_is_taken(lake, tmp_path):
    for folder in ("a", "b"):
        pl.DataFrame({"n": [1]}).write_delta(tmp_path / folder)
    assert "not a Delta table" in lake("catalog", "add", "feeds", exits=2)["error"]
    for _ in range(2):
        lake("catalog", "add", str(tmp_path / "a"), "--name", "web.t")
    refusal = lake("catalog", "add", str(tmp_path / "b"), "--name", "web.t", exits=2)
    assert "web.t is already the table at" in refusal["error"]


def alerts_in(folder):
    lines = (folder / "lake" / "alerts.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture
def contacts(tmp_path, lake, aws_client, unique_name):
    """Watches a Glue table; gives a function that changes its columns."""
    watch = {"table": f"{unique_name}.contacts", "crawler": unique_name, "keep": 1}
    targets = {"S3Targets": [{"Path": "s3://b/c"}]}
    aws_client("glue").create_crawler(Name=unique_name, Role="crawler", Targets=targets)
    write(tmp_path, "lake.yaml", catalog="glue", watch=[watch])
    catalog = Services(Project(tmp_path)).catalog
    table = Table(unique_name, "contacts", "s3://b/c", "parquet", {"id": "int", "fax": "string"})
    catalog.put(table)
    return lambda **columns: catalog.put(replace(table, columns=columns))


def test_watch_alerts_once_on_what_the_first_crawl_changed(lake, contacts, tmp_path, rig):
    def crawl(**_):
        contacts(id="bigint")

    rig(lambda _, client: client.meta.events.register("after-call.glue.StartCrawler", crawl))
    (first,), (second,) = lake("watch")["tables"], lake("watch")["tables"]
    assert first["changes"] == [
        {"change": "retyped", "column": "id", "from": "int", "to": "bigint"},
        {"change": "dropped", "column": "fax", "from": "string", "to": None},
    ]
    assert (first["pruned"], second["pruned"], second["changes"]) == (1, 0, [])
    (alert,) = alerts_in(tmp_path)
    assert (alert["event"], alert["changes"]) == ("drift", first["changes"])
    assert f"lake schema history --table {first['table']}" in alert["message"]


def test_watch_spans_every_version_since_the_last_alert_that_went_out(lake, contacts, tmp_path):
    lake("watch")
    contacts(id="int", fax="string", city="string")
    (tmp_path / "lake" / "alerts.jsonl").mkdir()
    assert "was not sent" in lake("watch", exits=3)["tables"][0]["error"]
    (tmp_path / "lake" / "alerts.jsonl").rmdir()
    contacts(id="int", fax="string", city="string", zip="string")
    lake("watch")
    (alert,) = alerts_in(tmp_path)
    assert [change["column"] for change in alert["changes"]] == ["city", "zip"]


def test_a_watch_that_fails_alerts_and_does_not_stop_the_others(lake, tmp_path):
    assert "Nothing is watched" in lake("watch", exits=2)["error"]
    write(tmp_path, "lake.yaml", watch=[{"table": "crm.gone"}, {"table": "crm.here"}])
    Services(Project(tmp_path)).catalog.put(Table("crm", "here", "/x", "csv", {"a": "int"}))
    gone, here = lake("watch", exits=2)["tables"]
    assert "There is no table crm.gone" in gone["error"]
    assert here["version"] == 1
    assert [alert["event"] for alert in alerts_in(tmp_path)] == ["run_failed"]
    assert "Did you mean `crm.here`" in lake("watch", "crm.hear", exits=2)["error"]
