"""Shows the pipeline's verdicts as asset checks. The gate itself is the ledger."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from lake_assets.config.loading import Feed
from lake_assets.defs import display
from lake_assets.defs.keys import asset_key
from lake_assets.defs.links import decision_links
from lake_assets.pipeline import advice
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import Delivery, Reason

FILES_EXPLAINED = 5
FAULTS_LISTED = 50
_GATES = {
    "readable": ("unreadable", "Every file could be read as a table."),
    "schema_drift": ("drift", "No file changes the schema in a way that the feed holds."),
    "personal_data": ("personal_data", "No column that looks personal lacks a mask."),
}


def gate_specs(feed: Feed) -> list[dg.AssetCheckSpec]:
    asset = asset_key("crawled", feed)
    described = {name: description for name, (_, description) in _GATES.items()}
    rules = feed.ruleset.rules if feed.ruleset else ()
    described |= {rule.slug: f"```\n{rule.text}\n```" for rule in rules}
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
            rows = [(f"#{d.id}", d.file, d.state, why) for d, why in faults[:FAULTS_LISTED]]
            why = display.table(("id", "file", "state", "why"), rows)
            options["metadata"] = options.get("metadata", {}) | {"why": why}
            options["description"] = _description(lane.feed, faults)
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
    results = lane.log.results_of(deliveries)
    by_rule: dict[str, list[tuple[Delivery, dict[str, Any]]]] = {}
    for delivery in deliveries:
        for record in results[delivery.id]:
            by_rule.setdefault(record["rule"], []).append((delivery, record))
    return by_rule


def _description(feed: Feed, faults: Sequence[tuple[Delivery, str]]) -> str:
    by_id: dict[int, list[str]] = {}
    for delivery, why in faults:
        by_id.setdefault(delivery.id, []).append(why)
    paragraphs = []
    for delivery in list({d.id: d for d, _ in faults}.values())[:FILES_EXPLAINED]:
        held = delivery.state == "held"
        # An approval waives every reason, so the link stands under all of them.
        lines = advice.explain(delivery) if held else by_id[delivery.id]
        outcome = "is held" if held else "loaded"
        if delivery.quarantined and not held:
            outcome += f", but for {delivery.quarantined:,} quarantined of {delivery.rows:,} rows"
        paragraphs.append(f"{display.verbatim(delivery.file)} (#{delivery.id}) {outcome}:")
        paragraphs.append("\n".join(f"- {display.verbatim(line)}" for line in lines))
        paragraphs.append(" · ".join(decision_links(feed, delivery)))
    if (rest := len(by_id) - FILES_EXPLAINED) > 0:
        paragraphs.append(f"And {rest:,} more files.")
    return "\n\n".join(filter(None, paragraphs))
