"""Sends counts of rules and rows, and the lag."""

from collections import defaultdict
from datetime import UTC, datetime

from lake_assets.pipeline.context import Entries, FeedContext
from lake_assets.services.metrics import Metric


def put_metrics(ctx: FeedContext, entries: Entries) -> None:
    counts: dict[str, float] = defaultdict(float)
    lag = []
    for _, entry in entries:
        for records in entry.results.values():
            failed = sum(record["outcome"] != "Passed" for record in records)
            counts["RulesFailed"] += failed
            counts["RulesPassed"] += len(records) - failed
        for delivery in entry.deliveries:
            if delivery.state == "loaded" and delivery.loaded_at == entry.time:
                counts["RowsLoaded"] += delivery.loaded
                counts["RowsQuarantined"] += delivery.quarantined
                lag.append(datetime.now(UTC).timestamp() - delivery.modified)
    counts["DeliveriesHeld"] = len(ctx.state.having("held"))
    metrics = [Metric(name, value) for name, value in counts.items()]
    metrics += [Metric("Lag", max(0, *lag), "Seconds")] if lag else []
    ctx.services.metrics.put(ctx.name, metrics)
