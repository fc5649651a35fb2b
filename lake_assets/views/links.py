"""Links from a check to the launchpad of a decision, filled in for one delivery."""

from urllib.parse import quote

import yaml

from lake_assets.config.loading import Feed
from lake_assets.pipeline.records import Delivery, digest
from lake_assets.schema.drift import suggest_renames

DECISION_OPS = {"approve": "approve_delivery", "reject": "reject_delivery", "retry": "retry_feed"}


def decision_links(feed: Feed, delivery: Delivery) -> list[str]:
    """As Markdown. They name the delivery by its id, so they never act on a later version."""
    retry = _link("Retry", "retry", feed=feed.name)
    if delivery.state != "held":
        return [retry] if delivery.quarantined else []
    target = {"feed": feed.name, "file": f"#{delivery.id}"}
    approval = target | {"shown": as_shown(delivery.feed_file, delivery)}
    links = []
    if renames := suggest_renames(delivery.changes):
        links.append(_link("Approve as a rename", "approve", **approval, rename=renames))
    if not any(reason.final for reason in delivery.reasons):
        links.append(_link("Approve", "approve", **approval))
    return [*links, _link("Reject", "reject", **target), retry]


def as_shown(feed_file: str, delivery: Delivery) -> str:
    """Ties an approval to the feed file and the reasons that the person saw."""
    return digest(feed_file, [reason.token for reason in delivery.reasons])


def _link(text: str, job: str, **config: object) -> str:
    run_config = {"ops": {DECISION_OPS[job]: {"config": config | {"reason": ""}}}}
    query = quote(yaml.safe_dump(run_config, sort_keys=False, allow_unicode=True), safe="")
    # `/guess` finds the job in whichever code location holds it.
    return f"[{text}](/guess/{job}/playground/setup?config={query})"
