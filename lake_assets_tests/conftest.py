import os
import signal
import uuid

import pytest

from lake_assets.offline import OFFLINE_ENVIRONMENT
from lake_assets.stand_ins import local_aws

# Set before any library loads: no test may probe a metadata address or read real credentials.
os.environ.update(OFFLINE_ENVIRONMENT)
for inherited in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "DAGSTER_HOME", "LAKE_MASK_KEY"):
    os.environ.pop(inherited, None)
# A shell's background job ignores SIGINT, and so would the children that Dagster ends with it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def snowflake():
    """The `warehouse:` settings of a fakesnow server. Give each test a `schema` of its own."""
    from lake_assets.fake_snowflake import fake_snowflake

    with fake_snowflake() as settings:
        yield settings


@pytest.fixture(scope="session")
def aws():
    """A moto server for the whole session, which subprocesses find through the environment."""
    with local_aws() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        yield environment


@pytest.fixture(scope="session")
def gpg():
    """The real `gpg`, with a few keys."""
    from lake_assets_tests.gnupg import gnupg

    with gnupg() as made:
        yield made


@pytest.fixture
def sftp(tmp_path, monkeypatch):
    """A real OpenSSH server, with an empty folder."""
    from lake_assets.pipeline.discover import fetching
    from lake_assets_tests.openssh import openssh

    monkeypatch.setattr(fetching, "SECOND_LOOK_SECONDS", 0)
    with openssh(tmp_path / "server") as server:
        yield server


@pytest.fixture
def unique_name():
    """Valid for a bucket, table, database, topic or queue, and not used by any other test."""
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def aws_client(aws):
    """Gives a boto3 client of the moto server, by service name."""
    from lake_assets.services.aws.clients import Aws

    return Aws(aws).client


@pytest.fixture
def bucket(aws_client, unique_name):
    """The name of a new, empty bucket."""
    aws_client("s3").create_bucket(Bucket=unique_name)
    return unique_name


@pytest.fixture
def box(tmp_path):
    """An empty local project."""
    from lake_assets_tests.sandbox import Sandbox

    return Sandbox(tmp_path / "project")


@pytest.fixture
def cloud_box(tmp_path, aws_client, bucket, snowflake):
    """A project on S3, DynamoDB, Glue, SNS, CloudWatch and Snowflake: moto's and fakesnow's."""
    from lake_assets_tests.sandbox import Sandbox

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
