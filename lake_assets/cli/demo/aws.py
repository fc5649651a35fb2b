"""The demo's story again, with only `lake.yaml` changed, on stand-ins for AWS and Snowflake."""

import importlib.util
import json
import os
from pathlib import Path
from unittest import mock

import yaml

from lake_assets.cli.demo.local import play, play_scenes, start_project
from lake_assets.cli.session import Session
from lake_assets.errors import ConfigError
from lake_assets.fake_snowflake import fake_snowflake
from lake_assets.services.aws.clients import Aws
from lake_assets.stand_ins import local_aws


def cloud_tour(session: Session, root: Path) -> None:
    if not all(map(importlib.util.find_spec, ("moto", "fakesnow", "dagster_snowflake"))):
        raise ConfigError("The stand-ins need extras: in a clone, pip install '.[snowflake,dev]'")
    start_project(root)
    # No setting of the user's may lead to a real account.
    unrelated = {name: text for name, text in os.environ.items() if not name.startswith("AWS_")}
    with (
        local_aws() as environment,
        mock.patch.dict(os.environ, unrelated | environment, clear=True),
        fake_snowflake() as warehouse,
    ):
        sns, sqs = map(Aws(environment).client, ("sns", "sqs"))
        topic = sns.create_topic(Name="lake-alerts")["TopicArn"]
        inbox = sqs.create_queue(QueueName="inbox")["QueueUrl"]
        attributes = sqs.get_queue_attributes(QueueUrl=inbox, AttributeNames=["QueueArn"])
        sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=attributes["Attributes"]["QueueArn"])
        settings = {
            "landing": "s3://demo-lake/landing",
            "storage": "s3://demo-lake/lake",
            "ledger": {"type": "dynamodb", "table": "lake-ledger"},
            "catalog": {"type": "glue", "database": "lake"},
            "alerts": [{"type": "sns", "topic_arn": topic}],
            "metrics": {"type": "cloudwatch", "namespace": "Lake"},
            "warehouse": warehouse,
        }
        text = yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)
        (root / "lake.yaml").write_text(text)
        session.say(f"lake.yaml, for moto and fakesnow on 127.0.0.1:\n\n{text}")
        play(session, root, ("setup", "doctor"))
        play_scenes(session, root)
        play(session, root, ("schema history sales",))
        session.say("\nWhat SNS delivered", "cyan", bold=True)
        for message in sqs.receive_message(QueueUrl=inbox, MaxNumberOfMessages=10)["Messages"]:
            mail = json.loads(message["Body"])
            session.say(f"\nSubject: {mail['Subject']}\n{mail['Message']}")
    session.say("\nThe stand-ins have stopped, and what they held is gone.")
