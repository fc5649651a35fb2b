"""A feed's asset checks, and their results. They show verdicts; the gate itself is the ledger."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from lake_assets.config.loading import Feed
from lake_assets.defs import text
from lake_assets.defs.links import as_shown, decision_links, group_links
from lake_assets.defs.metadata import Metadata
from lake_assets.ledger.entries import Delivery, Reason
from lake_assets.pipeline.commit.purge import without_details
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.publish.reconcile import TableCheck
from lake_assets.pipeline.review import advice
from lake_assets.pipeline.steps import Step

FILES_EXPLAINED = 5
FAULTS_LISTED = 50
Faults = Sequence[tuple[Delivery, str]]
_WITHHELD = "failed; `lake show` has the details"
_GATES = {
    "readable": ("unreadable", "Every file could be read as a table."),
    "schema_drift": ("drift", "No file changes the schema in a way that the feed holds."),
    "personal_data": ("personal_data", "No column that looks personal lacks a mask."),
}
"""By check, the kind of reason that fails it, and its description."""


def check_specs(feed: Feed, step: Step) -> list[dg.AssetCheckSpec]:
    """Returns the checks that one step evaluates."""
    gates = {}
    if step == "ingest":
        rules = feed.ruleset.rules if feed.ruleset else ()
        gates = {name: description for name, (_, description) in _GATES.items()}
        gates |= {rule.slug: f"```\n{rule.text}\n```" for rule in rules}
        others = {"nothing_held": "Red for as long as a delivery waits for a decision."}
    else:
        others = {"row_count": "The table holds what the ledger says was loaded."}
        if feed.settings.mode.keyed:
            others["unique_key"] = "The table has one row a key."
    key = ["crawled" if step == "ingest" else step, feed.name]
    return [
        dg.AssetCheckSpec(name, asset=key, description=description, blocking=name in gates)
        for name, description in (gates | others).items()
    ]


def table_results(
    ctx: FeedContext, step: Step, checks: Sequence[TableCheck]
) -> Iterator[dg.AssetCheckResult]:
    for name, passed, message in checks:
        yield dg.AssetCheckResult(
            passed=passed, asset_key=[step, ctx.name], check_name=name, description=message
        )


def gate_results(
    ctx: FeedContext, judged: Sequence[Delivery], blocks: bool, *, with_values: bool
) -> Iterator[dg.AssetCheckResult]:
    """Yields the checks of what was judged or, if that is nothing, of what is still held.

    Without `with_values` they omit the rules' metrics and messages, which may tell a row's value.
    """
    held = ctx.state.having("held")
    subjects = judged or held

    def result(name: str, faults: Faults, warns: bool, metadata: Metadata) -> dg.AssetCheckResult:
        if rows := [(f"#{d.id}", d.file, d.state, why) for d, why in faults[:FAULTS_LISTED]]:
            metadata |= {"why": text.table(("id", "file", "state", "why"), rows)}
        return dg.AssetCheckResult(
            passed=not faults,
            asset_key=["crawled", ctx.name],
            check_name=name,
            description=_description(ctx.feed, faults, with_values) or None,
            severity=dg.AssetCheckSeverity.WARN if warns else dg.AssetCheckSeverity.ERROR,
            metadata=metadata,
        )

    for name, (kind, _) in _GATES.items():
        faults = [(d, r.message) for d in subjects for r in _holding(d) if r.kind == kind]
        yield result(name, faults, not blocks, {})
    records = _records_by_rule(ctx, subjects)
    for rule in ctx.feed.ruleset.rules if ctx.feed.ruleset else ():
        own = records.get(rule.text, [])
        faults = [
            (d, record["failureReason"] if with_values else _WITHHELD)
            for d, record in own
            if record["outcome"] != "Passed"
        ]
        metrics = own[-1][1]["evaluatedMetrics"] if own and judged and with_values else {}
        numbers = {key: value for key, value in metrics.items() if isinstance(value, int | float)}
        if own or not subjects:
            yield result(rule.slug, faults, rule.warn_only or not blocks, numbers)
    faults = [(d, r.message) for d in held for r in _redacted(d, with_values).reasons]
    yield result("nothing_held", faults, False, {"held": len(held)})


def _redacted(delivery: Delivery, with_values: bool) -> Delivery:
    return delivery if with_values else without_details(delivery, _WITHHELD)


def _holding(delivery: Delivery) -> Sequence[Reason]:
    return delivery.reasons if delivery.state == "held" else ()


def _records_by_rule(
    ctx: FeedContext, deliveries: Sequence[Delivery]
) -> dict[str, list[tuple[Delivery, dict[str, Any]]]]:
    results = ctx.log.results_of(deliveries)
    by_rule: dict[str, list[tuple[Delivery, dict[str, Any]]]] = {}
    for delivery in deliveries:
        for record in results[delivery.id]:
            by_rule.setdefault(record["rule"], []).append((delivery, record))
    return by_rule


def _held_alike(deliveries: Sequence[Delivery]) -> dict[int, list[Delivery]]:
    """The groups of two or more that are held for the same reasons, by the id of their first."""
    groups: dict[str, list[Delivery]] = {}
    for delivery in deliveries:
        if delivery.state == "held":
            groups.setdefault(as_shown(delivery.fingerprint, delivery), []).append(delivery)
    return {group[0].id: group for group in groups.values() if len(group) > 1}


def _description(feed: Feed, faults: Faults, with_values: bool) -> str:
    by_id: dict[int, list[str]] = {}
    for delivery, why in faults:
        by_id.setdefault(delivery.id, []).append(why)
    paragraphs = []
    deliveries = list({d.id: d for d, _ in faults}.values())
    groups = _held_alike(deliveries)
    for delivery in deliveries[:FILES_EXPLAINED]:
        held = delivery.state == "held"
        # An approval waives every reason, so the link stands under all of them.
        lines = advice.explain(_redacted(delivery, with_values)) if held else by_id[delivery.id]
        outcome = "is held" if held else "loaded"
        if delivery.quarantined and not held:
            outcome += f", but for {delivery.quarantined:,} quarantined of {delivery.rows:,} rows"
        paragraphs.append(f"{text.verbatim(delivery.file)} (#{delivery.id}) {outcome}:")
        paragraphs.append("\n".join(f"- {text.verbatim(line)}" for line in lines))
        paragraphs.append(" · ".join(decision_links(feed, delivery)))
        if (alike := groups.get(delivery.id)) and (links := group_links(feed, alike)):
            names = ", ".join(text.verbatim(d.file) for d in alike[1 : FAULTS_LISTED + 1])
            if (unnamed := len(alike) - 1 - FAULTS_LISTED) > 0:
                names += f" and {unnamed:,} more"
            paragraphs += [f"Held for the same reasons: {names}.", " · ".join(links)]
    if (rest := len(by_id) - FILES_EXPLAINED) > 0:
        paragraphs.append(f"And {rest:,} more files.")
    return "\n\n".join(filter(None, paragraphs))
