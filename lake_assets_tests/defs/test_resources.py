"""The resources, and the jobs for `watch`."""

import json
from dataclasses import replace

import dagster as dg

from lake_assets.config.loading import Project
from lake_assets.defs.resources import GlueResource, LakeResource, SnsResource
from lake_assets.defs.watch import watch_definitions
from lake_assets.fake_snowflake import fake_snowflake
from lake_assets.services.catalog import Table


def test_a_users_asset_can_take_glue_and_sns(aws_client, unique_name):
    arn = aws_client("sns").create_topic(Name=unique_name)["TopicArn"]
    queue = aws_client("sqs").create_queue(QueueName=unique_name)["QueueUrl"]
    aws_client("sns").subscribe(TopicArn=arn, Protocol="sqs", Endpoint=arn.replace("sns", "sqs"))

    @dg.asset
    def report(glue: GlueResource, sns: SnsResource) -> None:
        glue.catalog().put(Table(unique_name, "t", "s3://b/t", "parquet", {"n": "int"}))
        (table,) = glue.get_client().get_tables(DatabaseName=unique_name)["TableList"]
        sns.publish("Made\na table", table["Name"])

    dg.materialize([report], resources={"glue": GlueResource(), "sns": SnsResource(topic_arn=arn)})
    (message,) = aws_client("sqs").receive_message(QueueUrl=queue)["Messages"]
    sent = json.loads(message["Body"])
    assert (sent["Subject"], sent["Message"]) == ("Made a table", "t")


def test_the_lake_resource_reads_its_project_anew_and_holds_no_secret(tmp_path, bucket):
    lake = LakeResource(project_dir=str(tmp_path))
    assert lake.services().storage.url() == str(tmp_path / "lake")
    (tmp_path / "lake.yaml").write_text(f"storage: s3://{bucket}/lake")
    storage = lake.services().storage
    assert storage.create("a", b"one")
    assert storage.read("a") == b"one"
    assert lake.model_dump() == {"project_dir": str(tmp_path), "env": None}


def test_snowflake_is_reached_through_its_resource(tmp_path):
    with fake_snowflake() as settings:
        (tmp_path / "lake.yaml").write_text(json.dumps({"warehouse": settings}))
        services = LakeResource(project_dir=str(tmp_path)).services()
        assert services.warehouse.query("SELECT current_schema()")[1] == [("RAW",)]


def test_each_watch_has_a_running_schedule_and_a_job_that_alerts(tmp_path):
    watches = [{"table": "a.b_c", "cron": "5 * * * *"}, {"table": "a_b.c"}]
    (tmp_path / "lake.yaml").write_text(json.dumps({"watch": watches}))
    lake = LakeResource(project_dir=str(tmp_path))
    definitions = dg.Definitions.merge(
        watch_definitions(Project(tmp_path)), dg.Definitions(resources={"lake": lake})
    )
    dg.Definitions.validate_loadable(definitions)
    assert [(s.cron_schedule, s.default_status.name) for s in definitions.schedules] == [
        ("5 * * * *", "RUNNING"),
        ("0 * * * *", "RUNNING"),
    ]
    table = Table("a", "b_c", "/t", "csv", {"id": "int"})
    for each in (table, replace(table, columns={"id": "string"})):
        lake.services().catalog.put(each)
        assert definitions.resolve_job_def("watch_a_b_c").execute_in_process().success
    alert = json.loads((tmp_path / "lake" / "alerts.jsonl").read_text())
    assert "column id was retyped from int to string" in alert["message"]
    failed = definitions.resolve_job_def("watch_a_b_c_").execute_in_process(raise_on_error=False)
    assert "no table a_b.c" in failed.get_step_failure_events()[0].step_failure_data.error.message
