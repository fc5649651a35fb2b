"""Dagster resources: the project's services, and Glue and SNS for a user's own assets."""

import os
import uuid
from datetime import UTC, datetime
from typing import Any

import dagster as dg
from pydantic import Field, PrivateAttr

from lake_assets.config.loading import Project
from lake_assets.defs.connectors import through_resources
from lake_assets.engines.spark.session import stop_session
from lake_assets.pipeline.context import FeedContext
from lake_assets.services.alerts import Alert
from lake_assets.services.aws.clients import Aws
from lake_assets.services.catalog import Catalog
from lake_assets.services.connect import Services


class LakeResource(dg.ConfigurableResource):
    """A project's storage, ledger, catalog, alerts, metrics and warehouse.

    Secrets are read from the project's environment at each use, so none is in Dagster's config.
    """

    project_dir: str = Field(description="The folder that holds `feeds/`.")
    env: str | None = Field(None, description="Reads `lake.<env>.yaml` in place of `lake.yaml`.")
    _contexts: dict[str, FeedContext] = PrivateAttr(default_factory=dict)

    def services(self) -> Services:
        """Reads the project again, so that an edited feed file needs no reload."""
        project = Project(self.project_dir, self.env)
        return Services(project, through_resources(project))

    def feed_context(self, feed: str) -> FeedContext:
        """Kept for the length of a run, so that its steps read the ledger once."""
        if feed not in self._contexts:
            services = (
                next((ctx.services for ctx in self._contexts.values()), None) or self.services()
            )
            self._contexts[feed] = FeedContext(services.project.feed(feed), services)
        return self._contexts[feed]

    def setup_for_execution(self, context: dg.InitResourceContext) -> None:
        self._contexts = {}

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        stop_session()


class _AwsResource(dg.ConfigurableResource):
    region_name: str | None = Field(None, description="By default boto3's own choice.")
    profile_name: str | None = Field(None, description="By default boto3's own choice.")
    endpoint_url: str | None = Field(None, description="By default AWS's own.")

    def _aws(self) -> Aws:
        chosen = {
            "AWS_REGION": self.region_name,
            "AWS_PROFILE": self.profile_name,
            "AWS_ENDPOINT_URL": self.endpoint_url,
        }
        environment = dict(os.environ) | {name: text for name, text in chosen.items() if text}
        if self.profile_name:  # keys would outrank it
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
                environment.pop(name, None)
        return Aws(environment)


class GlueResource(_AwsResource):
    """The Glue Data Catalog and its crawlers."""

    def get_client(self) -> Any:
        return self._aws().client("glue")

    def catalog(self) -> Catalog:
        """Tables, their versions and their partitions."""
        from lake_assets.services.catalog.glue import GlueCatalog

        return GlueCatalog(self._aws())

    def crawl(self, crawler: str) -> None:
        """Runs a crawler to its end, and raises `ServiceError` unless it succeeded."""
        from lake_assets.services.catalog.crawler import Crawler

        Crawler(self._aws(), crawler).run()


class SnsResource(_AwsResource):
    """One SNS topic, standard or FIFO."""

    topic_arn: str = Field(description="The topic to publish to.")

    def get_client(self) -> Any:
        return self._aws().client("sns")

    def publish(self, subject: str, message: str) -> None:
        """Fits both to SNS's limits, and sends them."""
        from lake_assets.services.alerts.sns import SnsAlerts

        now = datetime.now(UTC).isoformat(timespec="seconds")
        alert = Alert(uuid.uuid4().hex, now, "dagster", "message", subject, message)
        SnsAlerts(self._aws(), self.topic_arn).send(alert)
