"""The pipeline's verdicts, as asset checks show them. The gate itself is the ledger."""

from collections.abc import Iterator, Sequence
from typing import Any

from lake_assets.config.loading import Feed
from lake_assets.ledger.entries import Delivery, Reason
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.review import advice
from lake_assets.views import text
from lake_assets.views.links import as_shown, decision_links, group_links
from lake_assets.views.outline import GATES
from lake_assets.views.records import Metadata, Verdict

FILES_EXPLAINED = 5
FAULTS_LISTED = 50
Faults = Sequence[tuple[Delivery, str]]


def gate_verdicts(ctx: FeedContext, judged: Sequence[Delivery], blocks: bool) -> Iterator[Verdict]:
    """About what this run judged or, if that is nothing, about what is still held."""
    held = ctx.state.having("held")
    subjects = judged or held

    def verdict(name: str, faults: Faults, warning: bool, metadata: Metadata) -> Verdict:
        if not faults:
            return Verdict("crawled", name, True, None, warning, metadata)
        rows = [(f"#{d.id}", d.file, d.state, why) for d, why in faults[:FAULTS_LISTED]]
        metadata |= {"why": text.table(("id", "file", "state", "why"), rows)}
        return Verdict("crawled", name, False, _description(ctx.feed, faults), warning, metadata)

    for name, (kind, _) in GATES.items():
        faults = [(d, r.message) for d in subjects for r in _holding(d) if r.kind == kind]
        yield verdict(name, faults, not blocks, {})
    records = _records_by_rule(ctx, subjects)
    for rule in ctx.feed.ruleset.rules if ctx.feed.ruleset else ():
        own = records.get(rule.text, [])
        faults = [
            (d, record["failureReason"]) for d, record in own if record["outcome"] != "Passed"
        ]
        metrics = own[-1][1]["evaluatedMetrics"] if own and judged else {}
        numbers = {key: value for key, value in metrics.items() if isinstance(value, int | float)}
        if own or not subjects:
            yield verdict(rule.slug, faults, rule.warn_only or not blocks, numbers)
    faults = [(delivery, reason.message) for delivery in held for reason in delivery.reasons]
    yield verdict("nothing_held", faults, False, {"held": len(held)})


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


def _description(feed: Feed, faults: Faults) -> str:
    by_id: dict[int, list[str]] = {}
    for delivery, why in faults:
        by_id.setdefault(delivery.id, []).append(why)
    paragraphs = []
    deliveries = list({d.id: d for d, _ in faults}.values())
    groups = _held_alike(deliveries)
    for delivery in deliveries[:FILES_EXPLAINED]:
        held = delivery.state == "held"
        # An approval waives every reason, so the link stands under all of them.
        lines = advice.explain(delivery) if held else by_id[delivery.id]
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
