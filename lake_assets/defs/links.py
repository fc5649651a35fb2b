"""Links from a check to the launchpad of a decision, filled in for the deliveries that it shows."""

import re
from collections.abc import Sequence
from itertools import groupby
from urllib.parse import quote

import yaml

from lake_assets.config.loading import Feed
from lake_assets.errors import ConfigError
from lake_assets.ledger.entries import Delivery, digest
from lake_assets.pipeline.review import advice
from lake_assets.schema.drift import suggest_renames

DECISION_OPS = {"approve": "approve_delivery", "reject": "reject_delivery", "retry": "retry_feed"}


def decision_links(feed: Feed, delivery: Delivery) -> list[str]:
    """As Markdown. They name the delivery by its id, so they never act on a later version."""
    retry = _link("Retry", "retry", feed=feed.name)
    if delivery.state != "held":
        return [retry] if delivery.quarantined else []
    target = {"feed": feed.name, "file": f"#{delivery.id}"}
    approvals = _approval_links("Approve", delivery, target)
    return [*approvals, _link("Reject", "reject", **target), retry]


def group_links(feed: Feed, alike: Sequence[Delivery]) -> list[str]:
    """Links that approve these deliveries, held for the same reasons, and no later one."""
    target = {"feed": feed.name, "ids": _as_ranges(sorted(delivery.id for delivery in alike))}
    return _approval_links(f"Approve all {len(alike):,}", alike[0], target)


def as_shown(fingerprint: str, delivery: Delivery) -> str:
    """Ties an approval to the feed file and the reasons that the person saw."""
    return digest(fingerprint, advice.explain(delivery))


def id_ranges(text: str) -> list[range]:
    """The ids that a text such as `2-40,43` names."""
    ranges = []
    for part in text.split(","):
        if not (ends := re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", part.strip())):
            raise ConfigError("`ids` takes deliveries' ids and ranges of them, such as 2-40,43.")
        ranges.append(range(int(ends[1]), int(ends[2] or ends[1]) + 1))
    return ranges


def _as_ranges(ids: Sequence[int]) -> str:
    """Short enough for a URL, though thousands of files are held."""
    runs = groupby(enumerate(ids), lambda pair: pair[1] - pair[0])
    spans = ([id for _, id in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _approval_links(text: str, delivery: Delivery, target: dict[str, str]) -> list[str]:
    config = target | {"shown": as_shown(delivery.fingerprint, delivery)}
    links = []
    if renames := suggest_renames(delivery.changes):
        links.append(_link(f"{text} as a rename", "approve", **config, rename=renames))
    if not any(reason.final for reason in delivery.reasons):
        links.append(_link(text, "approve", **config))
    return links


def _link(text: str, job: str, **config: object) -> str:
    run_config = {"ops": {DECISION_OPS[job]: {"config": config | {"reason": ""}}}}
    query = quote(yaml.safe_dump(run_config, sort_keys=False, allow_unicode=True), safe="")
    # `/guess` finds the job in whichever code location holds it.
    return f"[{text}](/guess/{job}/playground/setup?config={query})"
