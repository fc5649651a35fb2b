"""Why a delivery's own content would hold it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from lake_assets.config.feed import OP
from lake_assets.config.loading import Feed
from lake_assets.engines.block import missing_masked_columns
from lake_assets.engines.engine import Findings
from lake_assets.pipeline.records import Delivery, Reason
from lake_assets.privacy.detect import suggested_mask
from lake_assets.quality.results import Evaluation
from lake_assets.schema.drift import Change, suggest_renames
from lake_assets.schema.names import ROW
from lake_assets.schema.types import is_nested


@dataclass(frozen=True)
class Waivers:
    tokens: frozenset[str]

    @classmethod
    def of(cls, delivery: Delivery, feed_file: str) -> "Waivers":
        approval = delivery.approval
        valid = approval.waived if approval and approval.feed_file in ("", feed_file) else ()
        # What has loaded once has had its schema accepted.
        return cls(frozenset(valid) | ({"drift"} if delivery.again else set()))

    def cover(self, reason: Reason) -> bool:
        return (
            bool(self.tokens)
            and not reason.final
            and not self.tokens.isdisjoint((reason.kind, reason.token))
        )


def schema_reasons(
    feed: Feed, delivery: Delivery, findings: Findings, changes: Sequence[Change]
) -> Iterator[Reason]:
    settings = feed.settings
    present = findings.reading.read_as.keys() | settings.derive.keys()
    old_names = suggest_renames(changes)
    needed = dict.fromkeys(settings.row_key, "key")
    needed |= {settings.order_by: "order_by"} if settings.order_by and not delivery.snapshot else {}
    for column, role in needed.items():
        if column not in present:
            message = f"column {column} is missing, and the feed needs it as its `{role}`"
            yield Reason("drift", message, column, final=True)
    for column in (*needed, *settings.partition_by):
        kind = findings.types.get(column, "")
        if is_nested(kind) or kind == "binary":
            message = f"column {column} is {kind}, which cannot be a key, order or partition"
            yield Reason("drift", message, column, final=True)
    needs_op = settings.load == "cdc" and not delivery.snapshot and settings.source.format != "dms"
    if needs_op and OP not in present:
        yield Reason(
            "drift",
            "it has no `op` column. If it goes by another name, declare `op: {from: NAME}` under "
            "`columns`; approving loads every row as an insert",
            OP,
        )
    for change in changes:
        if _holds(feed, change) and not (change.change == "dropped" and change.column in needed):
            old = old_names.get(change.column)
            hint = f"; it may be {old} under a new name" if old else ""
            subject = f"{change.change} {change.column}"
            yield Reason("drift", change.describe() + hint, subject)


def _holds(feed: Feed, change: Change) -> bool:
    settings = feed.settings
    unaccounted = settings.masks and change.column not in settings.mask
    policy = getattr(settings.drift, change.change) or ("hold" if unaccounted else "evolve")
    return policy == "hold" and not change.harmless


def privacy_reasons(feed: Feed, findings: Findings) -> Iterator[Reason]:
    for column, why in findings.notes.suspects.items():
        yield Reason(
            "personal_data",
            f"column {column} has no mask, and looks personal: {why}. Add "
            f"`{column}: {suggested_mask(why)}` under `mask` in {feed.label}, or `{column}: keep` "
            "if it is not personal",
            column,
            final=True,
        )
    for column in missing_masked_columns(feed.settings, findings.reading.read_as):
        yield Reason(
            "personal_data",
            f"the masked column {column} is missing, so its values may have come under another "
            f"name. If it may be absent, declare `{column}: {{required: false}}` under `columns`",
            column,
            final=True,
        )


@dataclass(frozen=True)
class Quality:
    reasons: list[Reason]
    refused: pl.DataFrame | None
    """Rows that rules set aside, with their reasons."""
    quarantined: int
    causes: list[str]
    """Why rows are set aside."""


def rule_reason(rule_text: str, message: str | None = None) -> Reason:
    return Reason("quality", f"{rule_text} failed: {message}", rule_text)


def judge_quality(
    feed: Feed, findings: Findings, evaluation: Evaluation | None, waivers: Waivers
) -> Quality:
    settings, notes = feed.settings, findings.notes
    quarantines = settings.on_failure == "quarantine"
    reasons = [Reason("quality", notes.error, final=True)] if notes.error else []
    causes, mendable = [], []
    if notes.bad:
        # With personal data about, a problem's text might quote it.
        shown = [] if notes.suspects else [f"line {n}: {problem}" for n, problem in notes.examples]
        more = ["and more"] if shown and notes.bad > len(shown) else []
        detail = f" ({'; '.join(shown + more)})" if shown else ""
        causes.append(f"{notes.bad:,} bad row{'s' * (notes.bad != 1)}{detail}")
        if not quarantines:
            reasons.append(Reason("quality", causes[0], "bad rows"))
    for result in evaluation.results if evaluation else ():
        if result.passed or result.rule.warn_only:
            continue
        reason = rule_reason(result.rule.text, result.message)
        if not (quarantines and result.row_level):
            reasons.append(reason)
        elif not waivers.cover(reason):
            mendable.append(result)
            causes.append(reason.message)
    refused = evaluation.failing_rows(mendable) if evaluation and mendable else None
    count = notes.bad
    if refused is not None:
        count += refused.height - int(refused[ROW].is_in(notes.measured_bad).sum())
    judged = findings.reading.rows - notes.filtered
    if quarantines and count > settings.quarantine_limit * judged:
        message = (
            f"{count:,} of {judged:,} rows would be quarantined, more than the `quarantine_limit` "
            f"of {settings.quarantine_limit:g}: {'; '.join(causes)}"
        )
        reasons.append(Reason("quality", message, "quarantine limit"))
    return Quality(reasons, refused, count, causes)
