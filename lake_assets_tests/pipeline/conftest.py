import pytest

from lake_assets_tests.sandbox import Sandbox


@pytest.fixture
def cloud_box(tmp_path, aws_client, bucket, snowflake):
    """A project on S3, DynamoDB, Glue, SNS, CloudWatch and Snowflake: moto's and fakesnow's."""
    topic = aws_client("sns").create_topic(Name=bucket)["TopicArn"]
    box = Sandbox(
        tmp_path / "project",
        landing=f"s3://{bucket}/landing",
        storage=f"s3://{bucket}/lake",
        catalog={"type": "glue", "database": bucket},
        ledger={"type": "dynamodb", "table": bucket},
        alerts=[{"type": "sns", "topic_arn": topic}],
        metrics={"type": "cloudwatch", "namespace": bucket},
        warehouse=snowflake | {"schema": bucket.upper()},
    )
    box.lake("setup")
    return box


@pytest.fixture(params=["box", "cloud_box"])
def any_box(request):
    return request.getfixturevalue(request.param)
