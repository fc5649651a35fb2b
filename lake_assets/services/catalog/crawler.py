"""A Glue crawler that someone else defined."""

import time
from typing import Any

from lake_assets.errors import ConfigError, ServiceError
from lake_assets.services.aws.clients import Api, Aws
from lake_assets.services.aws.failures import MISSING, suppress_codes

POLL_SECONDS = 10.0
PATIENCE_SECONDS = 6 * 3600.0
_MAX_REASON = 500


class Crawler:
    """A handle on an existing Glue crawler."""

    def __init__(self, aws: Aws, name: str) -> None:
        self._api = Api(aws, "glue")
        self._name = name

    def __str__(self) -> str:
        return f"the Glue crawler {self._name}"

    def run(self) -> None:
        """Starts a crawl, and waits until one that began after this call has succeeded."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (before := self.describe())["State"] != "READY":
            self._pause(deadline)
        earlier = before.get("LastCrawl")
        with suppress_codes("CrawlerRunningException"):  # one that began just now serves as well
            self._api.call("StartCrawler", str(self), Name=self._name)
        # READY says nothing of success, and `LastCrawl` is the crawl before until this one ends.
        while (after := self.describe())["State"] != "READY" or after.get("LastCrawl") == earlier:
            self._pause(deadline)
        if (crawl := after["LastCrawl"])["Status"] != "SUCCEEDED":
            reason = crawl.get("ErrorMessage", "Glue gave no reason")[:_MAX_REASON]
            raise ServiceError(f"The crawl by {self} ended as {crawl['Status']}: {reason}")

    def describe(self) -> dict[str, Any]:
        with suppress_codes(*MISSING):
            return self._api.call("GetCrawler", str(self), Name=self._name)["Crawler"]
        raise ConfigError(f"Cannot find {self}. Check its name and region.")

    def _pause(self, deadline: float) -> None:
        if time.monotonic() > deadline:
            hours = PATIENCE_SECONDS / 3600
            raise ServiceError(f"Stopped waiting for {self} after {hours:g} hours. It goes on.")
        time.sleep(POLL_SECONDS)
