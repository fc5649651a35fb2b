"""Dagster resources: our own, and how those that a user binds replace the default connections."""

import os
import uuid
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from functools import partial
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from lake_assets.config.loading import Project
from lake_assets.engines.spark.session import stop_session
from lake_assets.errors import ConfigError
from lake_assets.pipeline.context import FeedContext
from lake_assets.services.alerts import Alert
from lake_assets.services.aws.clients import Aws
from lake_assets.services.catalog import Catalog
from lake_assets.services.connect import Connectors, Services

AWS_KEYS = frozenset({"s3", "glue", "sns"})
RESOURCE_KEYS = AWS_KEYS | {"snowflake", "pyspark"}
"""The keys under which a user's resources can stand in for the default connections."""
_CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_PROFILE")


class LakeResource(dg.ConfigurableResource):
    """A project's storage, ledger, catalog, alerts, metrics and warehouse.

    Secrets are read from the project's environment at each use, so none is in Dagster's config.
    """

    project_dir: str = Field(description="The folder that holds `feeds/`.")
    env: str | None = Field(None, description="Reads `lake.<env>.yaml` in place of `lake.yaml`.")
    _contexts: dict[str, FeedContext] = PrivateAttr(default_factory=dict)

    def services(self, **resources: Any) -> Services:
        """Returns the services, reached through any resources given, as in `s3=S3Resource()`.

        It reads the project again, so that an edited feed file needs no reload.
        """
        project = Project(self.project_dir, self.env)
        snowflake, pyspark = resources.get("snowflake"), resources.get("pyspark")
        connectors = Connectors(
            aws={key: _aws_of(key, resources[key]) for key in AWS_KEYS & resources.keys()},
            topic_arn=getattr(resources.get("sns"), "topic_arn", None),
            snowflake=partial(_snowflake_connection, project, snowflake) if snowflake else None,
            spark=(lambda: pyspark.spark_session) if pyspark else None,
        )
        return Services(project, connectors)

    def feed_context(self, feed: str, **resources: Any) -> FeedContext:
        """Returns a context that lasts for the run, so that its steps read the ledger once."""
        if feed not in self._contexts:
            services = self.services(**resources)
            self._contexts[feed] = FeedContext(services.project.feed(feed), services)
        return self._contexts[feed]

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        self._contexts = {}

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        stop_session()


def bound_resources(context: Any) -> dict[str, Any]:
    """Returns an op's or a sensor's resources by key. `context.resources.s3` is only a client."""
    return dict(context.resources.original_resource_dict)


def services_of(context: Any) -> Services:
    """Returns the project's services, through the resources that an op or a sensor requires."""
    return context.resources.lake.services(**bound_resources(context))


def feed_context(context: Any, feed: str) -> FeedContext:
    """Returns a feed's context, through the resources that an op requires."""
    return context.resources.lake.feed_context(feed, **bound_resources(context))


class _AwsResource(dg.ConfigurableResource):
    region_name: str | None = Field(None, description="By default boto3's own choice.")
    profile_name: str | None = Field(None, description="By default boto3's own choice.")
    endpoint_url: str | None = Field(None, description="By default AWS's own.")
    aws_access_key_id: str | None = Field(None, description="By default boto3's own choice.")
    aws_secret_access_key: str | None = Field(None, description="The secret of that key.")
    aws_session_token: str | None = Field(None, description="For temporary credentials.")


class GlueResource(_AwsResource):
    """The Glue Data Catalog and its crawlers."""

    def get_client(self) -> Any:
        """Returns a boto3 client."""
        return Aws(_environment_of("glue", self)).client("glue")

    def catalog(self) -> Catalog:
        """Returns the catalog of tables, their versions and their partitions."""
        from lake_assets.services.catalog.glue import GlueCatalog

        return GlueCatalog(_aws_of("glue", self))

    def crawl(self, crawler: str) -> None:
        """Runs a crawler to its end, and raises `ServiceError` unless it succeeded."""
        from lake_assets.services.catalog.crawler import Crawler

        Crawler(_aws_of("glue", self), crawler).run()


class SnsResource(_AwsResource):
    """One SNS topic, standard or FIFO."""

    topic_arn: str = Field(description="The topic to publish to.")

    def get_client(self) -> Any:
        """Returns a boto3 client."""
        return Aws(_environment_of("sns", self)).client("sns")

    def publish(self, subject: str, message: str) -> None:
        """Fits both to SNS's limits, and sends them."""
        from lake_assets.services.alerts.sns import SnsAlerts

        now = datetime.now(UTC).isoformat(timespec="seconds")
        alert = Alert(uuid.uuid4().hex, now, "dagster", "message", subject, message)
        SnsAlerts(_aws_of("sns", self), self.topic_arn).send(alert)


def _aws_of(service: str, resource: Any) -> Aws:
    """Returns the resource's client with its settings, which delta-rs and Spark's tasks need."""
    if not all(hasattr(resource, name) for name in ("get_client", *_AwsResource.model_fields)):
        raise ConfigError(
            f"The resource `{service}` must be of the class {service.capitalize()}Resource, "
            f"not {type(resource).__name__}."
        )
    return Aws(_environment_of(service, resource), lambda _: resource.get_client())


def _environment_of(service: str, resource: Any) -> dict[str, str]:
    """Returns the process's environment with the resource's settings laid over it."""
    environment = dict(os.environ)
    if resource.aws_access_key_id or resource.profile_name:  # an identity is taken whole
        environment = {k: text for k, text in environment.items() if k not in _CREDENTIALS}
    chosen = {
        "AWS_ACCESS_KEY_ID": resource.aws_access_key_id,
        "AWS_SECRET_ACCESS_KEY": resource.aws_secret_access_key,
        "AWS_SESSION_TOKEN": resource.aws_session_token,
        "AWS_PROFILE": resource.profile_name,
        "AWS_REGION": resource.region_name,
        f"AWS_ENDPOINT_URL_{service.upper()}": resource.endpoint_url,
    }
    return environment | {name: text for name, text in chosen.items() if text}


def _snowflake_connection(project: Project, resource: Any) -> AbstractContextManager[Any]:
    """Signs in as the resource does, but to the schema in which `lake run` too would load."""
    from lake_assets.services.warehouse.factory import snowflake_arguments

    ours = snowflake_arguments(project)
    limits = {name: ours[name] for name in ("login_timeout", "network_timeout")}
    session = {name: ours[name] for name in ("database", "schema", "autocommit", "timezone")}
    theirs = resource.model_dump(by_alias=True, exclude_none=True)
    return type(resource)(**limits | theirs | session).get_connection()
