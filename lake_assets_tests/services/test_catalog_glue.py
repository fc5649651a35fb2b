"""What Athena needs of Glue's tables, and what real Glue does that moto does not."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest
from botocore.stub import ANY, Stubber

from lake_assets.errors import ConfigError, ServiceError
from lake_assets.services.catalog import Table
from lake_assets.services.catalog import crawler as crawler_module
from lake_assets.services.catalog.crawler import Crawler
from lake_assets.services.catalog.glue import GlueCatalog
from lake_assets_tests.services import faults

WHEN = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def glue(cloud):
    return cloud.client("glue")


@pytest.fixture
def catalog(cloud):
    return GlueCatalog(cloud)


@pytest.fixture
def table(unique_name):
    columns = {"day": "string", "id": "int", "note": "string"}
    return Table(unique_name, "t", "s3://b/t", "csv", columns, ("day",), ";", header_lines=1)


@pytest.fixture
def stored(glue, catalog):
    def put_and_get(table):
        catalog.put(table)
        return glue.get_table(DatabaseName=table.database, Name=table.name)["Table"]

    return put_and_get


def types(form):
    return [f"{each['Name']} {each['Type']}" for each in form["StorageDescriptor"]["Columns"]]


def test_plain_csv(stored, table):
    form = stored(table)
    assert form["TableType"] == "EXTERNAL_TABLE"
    assert types(form) == ["id int", "note string"]
    assert form["PartitionKeys"] == [{"Name": "day", "Type": "string"}]
    assert form["Parameters"]["skip.header.line.count"] == "1"
    assert form["StorageDescriptor"]["SerdeInfo"] == {
        "SerializationLibrary": "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe",
        "Parameters": {"field.delim": ";"},
    }


def test_quoted_csv_is_all_text(stored, table):
    form = stored(replace(table, quoted=True))
    serde = form["StorageDescriptor"]["SerdeInfo"]
    assert types(form) == ["id string", "note string"]
    assert serde["SerializationLibrary"].endswith("OpenCSVSerde")
    assert serde["Parameters"]["separatorChar"] == ";"


@pytest.mark.parametrize(
    ("written_as", "classification", "serde", "reader"),
    [
        ("jsonl", "json", "JsonSerDe", "TextInputFormat"),
        ("parquet", "parquet", "ParquetHiveSerDe", "MapredParquetInputFormat"),
    ],
)
def test_json_and_parquet(stored, unique_name, written_as, classification, serde, reader):
    form = stored(Table(unique_name, "t", "s3://b/t", written_as, {"a": "array<struct<>>"}))
    assert form["Parameters"]["classification"] == classification
    assert form["StorageDescriptor"]["SerdeInfo"]["SerializationLibrary"].endswith(serde)
    assert form["StorageDescriptor"]["InputFormat"].endswith(reader)
    assert (types(form), form["PartitionKeys"]) == (["a array<string>"], [])


def test_delta_has_its_real_columns_and_no_glue_partitions(stored, unique_name):
    columns = {"day": "date", "id": "bigint"}
    form = stored(Table(unique_name, "t", "s3://b/t", "delta", columns, ("day",)))
    form["Parameters"].pop("lake.as_put")
    assert form["Parameters"] == {"EXTERNAL": "TRUE", "spark.sql.sources.provider": "delta"}
    assert (types(form), form["PartitionKeys"]) == (["day date", "id bigint"], [])
    assert form["StorageDescriptor"]["SerdeInfo"] == {
        "Parameters": {"serialization.format": "1", "path": "s3://b/t"}
    }


@pytest.mark.parametrize(
    ("written_as", "expected"),
    [("csv", ["id double", "note string"]), ("parquet", ["id double", "extra date"])],
)
def test_old_partitions_stay_readable(stored, catalog, glue, table, written_as, expected):
    table = replace(table, format=written_as)
    catalog.put(table)
    catalog.add_partitions(table.database, "t", {("1",): "s3://b/t/day=1"})
    catalog.put(replace(table, columns={"day": "string", "id": "double", "extra": "date"}))
    (old,) = glue.get_partitions(DatabaseName=table.database, TableName="t")["Partitions"]
    assert types(old) == expected
    assert old["StorageDescriptor"]["Location"] == "s3://b/t/day=1"
    # Whole numbers again: the fractions of the day before are still in the folder.
    assert types(stored(table)) == ["id double", "note string"]


def test_partition_batches_keep_to_glues_limits(catalog, glue, table):
    sizes = []
    for operation, field in {
        "BatchCreatePartition": "PartitionInputList",
        "BatchUpdatePartition": "Entries",
        "BatchDeletePartition": "PartitionsToDelete",
    }.items():
        glue.meta.events.register(
            f"provide-client-params.glue.{operation}",
            lambda params, field=field, **_: sizes.append(len(params[field])),
        )
    catalog.put(table)
    catalog.add_partitions(table.database, "t", {(str(n),): f"s3://b/{n}" for n in range(101)})
    catalog.put(replace(table, columns={**table.columns, "id": "double"}))
    catalog.put(replace(table, partition_keys=()))
    assert sizes == [100, 1, 100, 1, 25, 25, 25, 25, 1]


def test_a_table_that_is_unchanged_costs_one_request(catalog, glue, table):
    catalog.put(table)
    sent = faults.record(glue)
    catalog.put(table)
    assert sent == ["GetTable"]


def test_a_crawlers_table_and_a_bare_one_can_be_read(catalog, glue, unique_name):
    catalog.prepare(unique_name)
    crawled = {
        "Name": "crawled",
        "Parameters": {"classification": "avro", "recordCount": "5"},
        "PartitionKeys": [{"Name": "day"}],
        "StorageDescriptor": {"Columns": [{"Name": "tags", "Type": "map<string,int>"}]},
    }
    for form in (crawled, {"Name": "bare"}):
        glue.create_table(DatabaseName=unique_name, TableInput=form)
    found = catalog.current(unique_name, "crawled").table
    assert (found.format, found.columns) == ("avro", {"tags": "map<string,int>", "day": "string"})
    assert catalog.current(unique_name, "bare").table.columns == {}


def test_an_update_that_loses_a_race_starts_again_from_the_new_version(catalog, glue, table):
    with Stubber(glue) as stub:
        for version in ("0", "1"):
            form = {"Name": "t", "VersionId": version, "CreateTime": WHEN}
            stub.add_response("get_table", {"Table": form})
            request = {"DatabaseName": ANY, "TableInput": ANY, "VersionId": version}
            if version == "0":
                code = "ConcurrentModificationException"
                stub.add_client_error("update_table", code, expected_params=request)
        stub.add_response("update_table", {}, request)
        catalog.put(table)
        stub.assert_no_pending_responses()


def test_pruning_pages_sorts_by_number_and_reads_the_errors(catalog, glue):
    def page(numbers, **more):
        return {"TableVersions": [{"VersionId": str(n)} for n in numbers], **more}

    def batch(numbers):
        return {"DatabaseName": "d", "TableName": "t", "VersionIds": list(map(str, numbers))}

    def failure(code):
        return {"Errors": [{"VersionId": "0", "ErrorDetail": {"ErrorCode": code}}]}

    with Stubber(glue) as stub:
        stub.add_response("get_table_versions", page(range(119, 19, -1), NextToken="more"))
        stub.add_response("get_table_versions", page(range(19, -1, -1)))
        gone = failure("EntityNotFoundException")
        stub.add_response("batch_delete_table_version", gone, batch(range(100)))
        stub.add_response("batch_delete_table_version", {}, batch(range(100, 115)))
        assert catalog.prune("d", "t", keep=5) == 114
        stub.add_response("get_table_versions", page([1, 0]))
        stub.add_response("batch_delete_table_version", failure("AccessDeniedException"))
        with pytest.raises(ServiceError, match=r"glue:BatchDeleteTableVersion on .* d\.t"):
            catalog.prune("d", "t", keep=1)


def test_a_denied_table_is_not_taken_for_a_missing_one(catalog, glue):
    faults.refuse(glue, "GetTable", "AccessDeniedException")
    with pytest.raises(ServiceError, match=r"need glue:GetTable on the Glue table d\.t"):
        catalog.current("d", "t")


@pytest.fixture
def crawls(glue, monkeypatch):
    """Scripts what Glue answers: `start`, an error code for it, or (state, status, day)."""
    monkeypatch.setattr(crawler_module, "POLL_SECONDS", 0)
    with Stubber(glue) as stub:

        def script(*steps):
            for step in steps:
                if step == "start":
                    stub.add_response("start_crawler", {}, {"Name": "crm"})
                elif isinstance(step, str):
                    stub.add_client_error("start_crawler", step)
                else:
                    state, status, day = step
                    last = {"Status": status, "StartTime": WHEN.replace(day=day or 1)}
                    last["ErrorMessage"] = "its role cannot read the bucket"
                    crawler = {"State": state} | ({"LastCrawl": last} if status else {})
                    stub.add_response("get_crawler", {"Crawler": crawler})

        yield script
        stub.assert_no_pending_responses()


def test_a_crawl_is_judged_by_its_own_outcome_not_the_one_before(cloud, crawls):
    before = ("READY", "SUCCEEDED", 1)
    crawls(before, "start", before, ("RUNNING", "SUCCEEDED", 1), ("READY", "FAILED", 2))
    with pytest.raises(ServiceError, match="ended as FAILED: its role cannot read the bucket"):
        Crawler(cloud, "crm").run()


def test_a_first_crawl_and_a_busy_crawler_are_waited_for(cloud, crawls):
    crawls(("RUNNING", None, None), ("READY", "FAILED", 1), "CrawlerRunningException")
    crawls(("STOPPING", "SUCCEEDED", 2), ("READY", "SUCCEEDED", 2))
    Crawler(cloud, "crm").run()


def test_waiting_for_a_crawler_ends(cloud, crawls, monkeypatch):
    monkeypatch.setattr(crawler_module, "PATIENCE_SECONDS", -1)
    crawls(("RUNNING", None, None))
    with pytest.raises(ServiceError, match="Stopped waiting for the Glue crawler crm"):
        Crawler(cloud, "crm").run()


def test_an_unknown_crawler_is_a_mistake_in_the_settings(cloud):
    with pytest.raises(ConfigError, match="Cannot find the Glue crawler nothing"):
        Crawler(cloud, "nothing").run()
