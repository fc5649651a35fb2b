"""What a report tells of one feed. No row of data is read for it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from lake_assets.ledger.entries import Delivery
from lake_assets.pipeline.context import FeedContext
from lake_assets.schema.drift import Change, diff

RECENT = 60
"""So many deliveries are listed and plotted, and as many versions of the schema."""


@dataclass(frozen=True)
class Verdict:
    """One rule's result for one delivery."""

    delivery: Delivery
    passed: bool
    value: float | None


@dataclass
class RuleTrend:
    """One rule's results over recent deliveries."""

    text: str
    metric: str | None = None
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def passes(self) -> int:
        return sum(verdict.passed for verdict in self.verdicts)


@dataclass(frozen=True)
class SchemaVersion:
    """A version of the arriving schema, and what it changed."""

    number: int
    created: datetime
    columns: int
    changes: list[Change]


@dataclass(frozen=True)
class FeedReport:
    """Everything that the page shows of one feed."""

    name: str
    description: str | None
    states: Counter[str]
    rows_loaded: int
    rows_quarantined: int
    deliveries: list[Delivery]
    """The recent ones, and every one that is held. Oldest first."""
    trend: list[Delivery]
    rules: list[RuleTrend]
    versions: list[SchemaVersion]
    columns: dict[str, str]
    masked: set[str]

    def rules_failed_by(self, delivery: Delivery) -> list[str]:
        return [
            rule.text
            for rule in self.rules
            if any(v.delivery is delivery and not v.passed for v in rule.verdicts)
        ]


def feed_report(ctx: FeedContext) -> FeedReport:
    everything, loaded = list(ctx.state.deliveries.values()), ctx.state.having("loaded")
    recent = everything[-RECENT:]
    judged = [delivery for delivery in everything if delivery.results_entry or delivery.rows][
        -RECENT:
    ]
    return FeedReport(
        name=ctx.name,
        description=ctx.settings.description,
        states=Counter(delivery.state for delivery in everything),
        rows_loaded=sum(delivery.loaded for delivery in loaded),
        rows_quarantined=sum(delivery.quarantined for delivery in loaded),
        deliveries=[d for d in everything[:-RECENT] if d.state == "held"] + recent,
        trend=judged,
        rules=_rule_trends(ctx, judged),
        versions=_versions(ctx),
        columns={column.name: column.type for column in ctx.state.schema.agreed},
        masked=ctx.settings.masked_columns,
    )


def _rule_trends(ctx: FeedContext, deliveries: Sequence[Delivery]) -> list[RuleTrend]:
    results = ctx.log.results_of(deliveries)
    trends: dict[str, RuleTrend] = {}
    for delivery in deliveries:
        for record in results[delivery.id]:
            trend = trends.setdefault(record["rule"], RuleTrend(record["rule"]))
            metrics = record["evaluatedMetrics"]
            trend.metric = trend.metric or next(iter(metrics), None)
            passed = record["outcome"] == "Passed"
            trend.verdicts.append(Verdict(delivery, passed, metrics.get(trend.metric)))
    return list(trends.values())


def _versions(ctx: FeedContext) -> list[SchemaVersion]:
    database = ctx.services.project.settings.catalog.raw_database
    versions = []
    before: Mapping[str, str] | None = None
    for version in ctx.services.catalog.versions(database, ctx.name):
        columns = version.table.columns
        changes = [] if before is None else diff(before, columns)
        if before is None or changes:
            versions.append(SchemaVersion(version.number, version.created, len(columns), changes))
        before = columns
    return versions[-RECENT:]
