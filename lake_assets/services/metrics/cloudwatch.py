"""Metrics in CloudWatch, with the feed as their one dimension."""

import math
from collections.abc import Sequence

from lake_assets.services.aws.batches import chunks
from lake_assets.services.aws.clients import Api, Aws
from lake_assets.services.metrics import Metric

_BATCH = 1000


class CloudWatchMetrics:
    """`Metrics` in one CloudWatch namespace."""

    def __init__(self, aws: Aws, namespace: str) -> None:
        self._api = Api(aws, "cloudwatch")
        self._namespace = namespace

    def put(self, feed: str, metrics: Sequence[Metric]) -> None:
        dimensions = [{"Name": "Feed", "Value": feed}]
        data = [
            {"MetricName": name, "Value": value, "Unit": unit, "Dimensions": dimensions}
            for name, value, unit in metrics
            if math.isfinite(value)  # one NaN would fail the whole request
        ]
        resource = f"the CloudWatch namespace {self._namespace}"
        for batch in chunks(data, _BATCH):
            self._api.call("PutMetricData", resource, Namespace=self._namespace, MetricData=batch)
