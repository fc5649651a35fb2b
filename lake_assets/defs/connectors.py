"""Connections through Dagster's integrations, each imported when it is first used."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from lake_assets.config.loading import Project
from lake_assets.services.aws.clients import Aws
from lake_assets.services.connect import Connectors


def through_resources(project: Project, s3: bool = True) -> Connectors:
    return Connectors(
        aws=partial(_aws_client, Aws(project.environment)) if s3 else None,
        snowflake=partial(_snowflake_connection, project),
        spark=_spark_session,
    )


def _aws_client(aws: Aws, service: str) -> Any:
    if service != "s3":
        return aws.client(service)
    from dagster_aws.s3 import S3Resource

    return S3Resource(
        **aws.session_arguments(),
        endpoint_url=aws.endpoint("s3"),
        max_attempts=aws.attempts - 1,  # it counts only the retries
    ).get_client()


def _snowflake_connection(project: Project) -> AbstractContextManager[Any]:
    from dagster_snowflake import SnowflakeResource

    from lake_assets.services.warehouse.factory import snowflake_arguments

    return SnowflakeResource(**snowflake_arguments(project)).get_connection()


def _spark_session(config: Mapping[str, str]) -> Any:
    from dagster_pyspark import LazyPySparkResource

    return LazyPySparkResource(spark_config=dict(config)).spark_session
