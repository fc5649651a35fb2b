"""Shows the pipeline's verdicts as asset checks. The gate itself is the ledger."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from lake_assets.config.loading import Feed
from lake_assets.defs.keys import asset_key
from lake_assets.defs.markdown import markdown_table
from lake_assets.pipeline import advice
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import Delivery, Reason

FILES_SHOWN = 20
_GATES = {
    "readable": ("unreadable", "Every file could be read as a table."),
    "schema_drift": ("drift", "No file changes the schema in a way that the feed holds."),
    "personal_data": ("personal_data", "No column that looks personal lacks a mask."),
}


def gate_specs(feed: Feed) -> list[dg.AssetCheckSpec]:
    asset = asset_key("crawled", feed)
    described = {name: description for name, (_, description) in _GATES.items()}
    described |= {rule.slug: rule.text for rule in (feed.ruleset.rules if feed.ruleset else ())}
    specs = [
        dg.AssetCheckSpec(n, asset=asset, description=d, blocking=True)
        for n, d in described.items()
    ]
    description = "Red for as long as a delivery waits for a decision."
    return [*specs, dg.AssetCheckSpec("nothing_held", asset=asset, description=description)]


def table_specs(stage: str, feed: Feed) -> list[dg.AssetCheckSpec]:
    described = {"row_count": "The table holds what the ledger says was loaded."}
    described |= {"unique_key": "The table has one row a key."} if feed.settings.keyed else {}
    return [
        dg.AssetCheckSpec(n, asset=asset_key(stage, feed), description=d)
        for n, d in described.items()
    ]


def gate_results(
    lane: Lane, judged: Sequence[Delivery], blocks: bool
) -> Iterator[dg.AssetCheckResult]:
    """About what this run judged or, if that is nothing, about what is still held."""
    asset, held = asset_key("crawled", lane.feed), lane.state.having("held")
    severity = dg.AssetCheckSeverity.ERROR if blocks else dg.AssetCheckSeverity.WARN
    subjects = judged or held

    def result(
        name: str, faults: Sequence[tuple[Delivery, str]], **options: Any
    ) -> dg.AssetCheckResult:
        options.setdefault("severity", severity)
        if faults:
            options["metadata"] = options.get("metadata", {}) | _fault_metadata(lane.feed, faults)
            options["description"] = f"{len({d.id for d, _ in faults}):,} of the files: see below."
        return dg.AssetCheckResult(passed=not faults, asset_key=asset, check_name=name, **options)

    for name, (kind, _) in _GATES.items():
        yield result(
            name, [(d, r.message) for d in subjects for r in _holding(d) if r.kind == kind]
        )
    records = _records_by_rule(lane, subjects)
    for rule in lane.feed.ruleset.rules if lane.feed.ruleset else ():
        own = records.get(rule.text, [])
        faults = [
            (d, record["failureReason"]) for d, record in own if record["outcome"] != "Passed"
        ]
        metrics = own[-1][1]["evaluatedMetrics"] if own and judged else {}
        numbers = {key: value for key, value in metrics.items() if isinstance(value, int | float)}
        level = dg.AssetCheckSeverity.WARN if rule.warn_only else severity
        if own or not subjects:
            yield result(rule.slug, faults, metadata=numbers, severity=level)
    faults = [(delivery, reason.message) for delivery in held for reason in delivery.reasons]
    yield result(
        "nothing_held", faults, severity=dg.AssetCheckSeverity.ERROR, metadata={"held": len(held)}
    )


def _holding(delivery: Delivery) -> Sequence[Reason]:
    return delivery.reasons if delivery.state == "held" else ()


def _records_by_rule(
    lane: Lane, deliveries: Sequence[Delivery]
) -> dict[str, list[tuple[Delivery, dict[str, Any]]]]:
    results = {
        number: lane.log.entry(number).results for number in {d.judged for d in deliveries} - {0}
    }
    by_rule: dict[str, list[tuple[Delivery, dict[str, Any]]]] = {}
    for delivery in deliveries:
        for record in results.get(delivery.judged, {}).get(delivery.id, ()):
            by_rule.setdefault(record["rule"], []).append((delivery, record))
    return by_rule


def _fault_metadata(feed: Feed, faults: Sequence[tuple[Delivery, str]]) -> dict[str, Any]:
    rows = [(delivery.file, delivery.state, why) for delivery, why in faults[:FILES_SHOWN]]
    metadata: dict[str, Any] = {"why": markdown_table(("file", "state", "why"), rows)}
    if steps := advice.next_steps(feed, faults[0][0]):
        metadata["next"] = dg.MetadataValue.text("\n".join(steps))
    return metadata
