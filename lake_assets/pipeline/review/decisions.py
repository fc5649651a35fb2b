"""People's decisions. Each is first a proposal to show, and then an entry like any other."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from lake_assets.errors import ConfigError, DataError, did_you_mean
from lake_assets.escaping import one_line
from lake_assets.ledger.entries import (
    Approval,
    Decision,
    Delivery,
    DeliveryState,
    Entry,
    Reason,
    now,
)
from lake_assets.pipeline.commit.placing import place_files
from lake_assets.pipeline.commit.purge import ERASED
from lake_assets.pipeline.commit.unloading import commit_unloading, retire
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.listing import list_source, sort_key_of, source_of, unseen
from lake_assets.pipeline.discover.originals import find_original, in_parallel, sha256_of
from lake_assets.pipeline.review import advice
from lake_assets.pipeline.validate.batching import dry_run
from lake_assets.pipeline.validate.crashes import crashed_deliveries
from lake_assets.pipeline.validate.hold_reasons import rule_reason
from lake_assets.schema.names import natural_key, normalise


@dataclass
class Proposal:
    action: str
    entry: Entry
    lines: list[str] = field(default_factory=list)
    """What would change."""
    afterword: list[str] = field(default_factory=list)
    whole_feed: bool = False
    """It is about the feed as it stands, and void if anything happens first."""


def commit_decision(ctx: FeedContext, proposal: Proposal, by: str, reason: str | None) -> None:
    shown_at, before = ctx.state.head, dict(ctx.state.deliveries)
    decision = Decision(proposal.action, by, now(), reason)
    decided = [d.replace(decisions=(*d.decisions, decision)) for d in proposal.entry.deliveries]

    def commit() -> None:
        place_files(ctx)  # which may take in new entries, so it goes before the check
        moved = any(ctx.state.deliveries.get(d.id) != before.get(d.id) for d in decided)
        if moved or (proposal.whole_feed and ctx.state.head != shown_at):
            raise DataError(f"{ctx.name} changed in the meantime, so nothing was done. Try again.")
        entry = proposal.entry.replace(
            time=now(),
            deliveries=decided,
            added=[],
            removed=list(proposal.entry.removed),
            decision=decision,
        )
        commit_unloading(ctx, entry)

    ctx.services.claim_storage()
    ctx.refresh()
    ctx.retry_on_conflict(commit)
    if proposal.entry.purge:
        place_files(ctx)  # now, or the next run might show old rule results once more


def find(ctx: FeedContext, file: str | None, *states: DeliveryState) -> list[Delivery]:
    """All in those states, or the latest that `file` names: by its name, its path or `#id`."""
    candidates = ctx.state.having(*states) if states else list(ctx.state.deliveries.values())
    if file is None:
        return sorted(candidates, key=lambda delivery: delivery.rank)
    path = ctx.services.project.locate(file).removeprefix(f"{ctx.feed.source}/")
    everything = ctx.state.deliveries.values()
    named = [d for d in everything if file.rstrip("/") in (d.file, f"#{d.id}") or path == d.file]
    if not named:
        hint = did_you_mean(file, {delivery.file for delivery in candidates[-1000:]})
        raise ConfigError(
            f"{ctx.name} has no delivery {one_line(file)}.{hint} "
            f"See `{ctx.feed.command('status')}`."
        )
    if not (fitting := [delivery for delivery in named if not states or delivery.state in states]):
        raise ConfigError(f"{one_line(file)} is {named[-1].state}, not {' or '.join(states)}.")
    return fitting[-1:]


def propose_approval(ctx: FeedContext, file: str | None, renames: Mapping[str, str]) -> Proposal:
    return propose_approval_of(ctx, find(ctx, file, "held"), renames)


def propose_approval_of(
    ctx: FeedContext, held: Sequence[Delivery], renames: Mapping[str, str]
) -> Proposal:
    """Accepts the renames or, if there are none, waives the reasons that these were held with.

    Nobody has seen what a rename or an edited feed file brings to light, so that holds them again.
    """
    renames = _checked_renames(ctx, held, renames)
    proposal = Proposal("approve", Entry(renames=renames))
    if changed := [delivery.file for delivery in held if not find_original(ctx, delivery)]:
        raise DataError(
            f"{one_line(changed[0])} has changed or gone since it was held, so it cannot be "
            f"approved. `{ctx.feed.command('run')}` judges a new version; rejecting gives this "
            "one up."
        )
    today = held
    if renames or any(_may_be_outdated(ctx, delivery) for delivery in held):
        today = _judged_today(ctx, held, renames)
    refusals, alike = [], defaultdict(list)
    for shown, delivery in zip(held, today, strict=True):
        if final := [reason.message for reason in delivery.reasons if reason.final]:
            refusals += [f"{delivery.file} cannot be approved:", *(f"  {text}" for text in final)]
            continue
        waived = () if renames else tuple(r for r in delivery.reasons if _was_shown(r, shown))
        if rest := tuple(reason.message for reason in delivery.reasons if reason not in waived):
            alike["will stay held, for what this approval does not cover:", rest].append(delivery)
        else:
            reasons = tuple(advice.explain(delivery))
            alike["will load despite:" if reasons else "will load.", reasons].append(delivery)
        proposal.entry.deliveries += _approved(ctx, delivery.replace(reasons=shown.reasons), waived)
    for (outcome, reasons), (first, *others) in alike.items():
        who = f"{first.file} and {len(others):,} like it" if others else first.file
        rows = sum(delivery.rows for delivery in (first, *others))
        size = "" if any(r.kind == "unreadable" for r in first.reasons) else f" ({rows:,} rows)"
        proposal.lines += [f"{who}{size} {outcome}", *(f"  {text}" for text in reasons)]
    if refusals and not proposal.entry.deliveries:
        steps = advice.next_steps(ctx.feed, today[0])
        raise DataError("\n".join(map(one_line, [*refusals, *steps])))
    proposal.lines += [f"Column {new} will load as {old}." for new, old in renames.items()]
    proposal.lines += refusals
    if renames:
        proposal.afterword += [
            f"To make the rename permanent, add to {ctx.feed.label}:",
            "columns:",
        ]
        proposal.afterword += [f"  {old}: {{from: [{new}]}}" for new, old in renames.items()]
    return proposal


def _may_be_outdated(ctx: FeedContext, held: Delivery) -> bool:
    """The feed file, its columns' names or a table that its rules read may have changed."""
    return (
        held.fingerprint != ctx.fingerprint
        or any(change.column in ctx.state.renames for change in held.changes)
        or bool(ctx.settings.references and any(r.kind == "quality" for r in held.reasons))
    )


def _was_shown(reason: Reason, held: Delivery) -> bool:
    """By its words or, if a change of mask has erased those, by its token."""
    return any(
        shown.message == reason.message
        or (shown.message.endswith(ERASED) and reason.token.startswith(shown.token))
        for shown in held.reasons
    )


def _checked_renames(
    ctx: FeedContext, held: Sequence[Delivery], asked: Mapping[str, str]
) -> dict[str, str]:
    renames = {normalise(new): normalise(old) for new, old in asked.items()}
    known = {column.name for column in ctx.state.schema.agreed} | {
        *ctx.settings.columns,
        *ctx.settings.mask,
        *ctx.settings.key,
    }
    added = {c.column for delivery in held for c in delivery.changes if c.change == "added"}
    for new, old in renames.items():
        if old not in known:
            hint = (
                f" It is NEW=OLD: try --rename {old}={new}."
                if new in known
                else did_you_mean(old, known)
            )
            raise ConfigError(f"{ctx.name} has no column {old}.{hint}")
        if new not in added and ctx.state.schema.agreed:
            raise ConfigError(f"No held file adds a column {new}.{did_you_mean(new, added)}")
    return renames


def _judged_today(
    ctx: FeedContext, held: Sequence[Delivery], renames: dict[str, str]
) -> list[Delivery]:
    """The reasons to show are those that today's feed file, and the renames, would give."""
    state = ctx.state.copy()
    waiting = [delivery.replace(state="skipped") for delivery in state.having("pending")]
    again = [delivery.replace(state="pending") for delivery in held]
    state.apply(Entry(deliveries=waiting + again, renames=renames))
    after = dry_run(ctx, state).deliveries
    return [d.replace(reasons=after[d.id].reasons, changes=after[d.id].changes) for d in held]


def _approved(ctx: FeedContext, delivery: Delivery, reasons: Sequence[Reason]) -> list[Delivery]:
    earlier = delivery.approval
    kept = delivery.waived_under(ctx.fingerprint)
    waived = (*kept, *(reason.token for reason in reasons))
    if not any(reason.kind == "reload" for reason in reasons):
        approval = Approval(ctx.fingerprint, waived, earlier.retires if earlier and kept else ())
        return [delivery.replace(state="pending", approval=approval)]
    # A snapshot's files come as one, so one approval serves them all.
    siblings = [d for d in ctx.state.having("pending") if d.is_full_load]
    approval = Approval(ctx.fingerprint, waived, _outdated_by_reload(ctx, [delivery, *siblings]))
    reload = Approval(ctx.fingerprint, ("reload",))
    return [
        delivery.replace(state="pending", approval=approval),
        *(d.replace(approval=reload) for d in siblings),
    ]


def _outdated_by_reload(ctx: FeedContext, snapshot: Sequence[Delivery]) -> tuple[int, ...]:
    """The changes from before the new snapshot, and the files of the old that it lacks."""
    taken = min(delivery.modified for delivery in snapshot)
    present = {arrival.path for arrival in list_source(ctx).arrivals}

    def is_outdated(old: Delivery) -> bool:
        if old.is_full_load:
            return old.state == "loaded" and old.path not in present
        return old.modified <= taken if old.state == "loaded" else old.modified < taken

    return tuple(d.id for d in ctx.state.having("loaded", "held", "pending") if is_outdated(d))


def propose_rejection(ctx: FeedContext, file: str | None) -> Proposal:
    held = find(ctx, file, "held", *(("pending",) if file else ()))
    rejected = [delivery.replace(state="rejected", replay_reason=None) for delivery in held]
    return Proposal(
        "reject", Entry(deliveries=rejected), [f"{d.file} will never load." for d in held]
    )


def propose_retry(ctx: FeedContext, file: str | None = None) -> Proposal:
    """A file that is named may also be one that was rejected, skipped or taken for a duplicate."""
    given_up: tuple[DeliveryState, ...] = (
        ("rejected", "skipped", "duplicate", "pending") if file else ()
    )
    chosen = find(ctx, file, "held", "loaded", *given_up)
    chosen += [] if file else [d for d in crashed_deliveries(ctx) if d not in chosen]
    held = [delivery for delivery in chosen if delivery.state != "loaded"]
    partly = [
        delivery for delivery in chosen if delivery.state == "loaded" and delivery.quarantined
    ]
    again = [_pending_again(ctx, d) for d in held] + [
        d.replace(replay_reason="retry") for d in partly
    ]
    lines = [f"{d.file} will be judged again." for d in held]
    lines += [f"{d.file}: {d.quarantined:,} quarantined rows will be judged again." for d in partly]
    return Proposal("retry", Entry(deliveries=again), lines)


def _pending_again(ctx: FeedContext, delivery: Delivery) -> Delivery:
    if delivery.state in ("held", "pending"):
        return delivery.replace(state="pending")
    original = find_original(ctx, delivery)
    if not (sha256 := original and sha256_of(*original)):
        raise DataError(
            f"{one_line(delivery.file)} has changed or gone, so it cannot be judged again."
        )
    return delivery.replace(state="pending", sha256=sha256, reasons=(), related=0, approval=None)


def propose_skip(ctx: FeedContext, before: str) -> Proposal:
    """Files in S3 are not read. Local ones are hashed, since a touch would make them look new."""
    settings, arrivals = ctx.settings, list_source(ctx).arrivals
    limit = next((sort_key_of(settings, a) for a in arrivals if a.file == before), None)

    def is_earlier(file: str, sort_key: str) -> bool:
        return sort_key < limit if limit else natural_key(file) < natural_key(before)

    waiting = [d for d in ctx.state.having("held", "pending") if is_earlier(d.file, d.sort_key)]
    skipped = [
        delivery.replace(state="skipped", reasons=(), replay_reason=None) for delivery in waiting
    ]
    latest, source = ctx.state.latest, source_of(ctx, False)
    new = [(a, sort_key_of(settings, a)) for a in unseen(ctx, arrivals) if a.path not in latest]
    new = [(arrival, sort_key) for arrival, sort_key in new if is_earlier(arrival.file, sort_key)]
    for id, (arrival, sort_key) in enumerate(new, len(ctx.state.deliveries) + 1):
        sha256 = (source.local_path("") and sha256_of(source, arrival.stored_files)) or ""
        skipped.append(
            Delivery(id=id, sha256=sha256, sort_key=sort_key, state="skipped", **arrival._asdict())
        )
    lines = [f"{len(skipped):,} files before {before} will never load."]
    return Proposal("skip", Entry(deliveries=skipped), lines, whole_feed=True)


def propose_unload(ctx: FeedContext, file: str | None) -> Proposal:
    """Without a file, it is of every delivery whose original is gone."""
    chosen = find(ctx, file, "loaded")
    if file is None:
        found = in_parallel(source_of(ctx, False), partial(find_original, ctx), chosen)
        chosen = [d for d, original in zip(chosen, found, strict=True) if not original]
    entry = Entry(deliveries=[d.replace(state="rejected", replay_reason=None) for d in chosen])
    retire(ctx.state, entry, [delivery.id for delivery in chosen])
    lines = [f"The {d.loaded:,} rows of {d.file} will leave every table." for d in chosen]
    if file is not None:
        lines += _restore_displaced(ctx, entry, chosen[0])
    return Proposal("unload", entry, lines, whole_feed=True)


def _restore_displaced(ctx: FeedContext, entry: Entry, delivery: Delivery) -> list[str]:
    """Adds the versions that a delivery had replaced to the entry, and returns what to tell."""
    lines = []
    displaced = [
        d for d in ctx.state.having("superseded") if d.related == delivery.id and d.loaded_at
    ]
    for old, original in zip(displaced, map(partial(find_original, ctx), displaced), strict=True):
        if original:
            entry.deliveries.append(restored(ctx, old, "restore"))
            lines.append(f"{old.file}, which it had replaced, will load again.")
        else:
            lines.append(f"The version of {old.file} that it replaced is gone, and cannot return.")
    copies = advice.copies_of(ctx.state, delivery)
    return lines + [advice.orphaned(ctx.feed, copy, delivery) for copy in copies]


def restored(
    ctx: FeedContext, delivery: Delivery, occasion: Literal["rebuild", "restore"]
) -> Delivery:
    """To be loaded again from its original. The rules that it passed then are not asked again."""
    results = ctx.log.results_of([delivery])[delivery.id]
    passed = [
        rule_reason(record["rule"]).token for record in results if record["outcome"] == "Passed"
    ]
    waived = dict.fromkeys([*(delivery.approval.waived if delivery.approval else ()), *passed])
    return delivery.replace(
        state="pending", replay_reason=occasion, related=0, approval=Approval("", tuple(waived))
    )
