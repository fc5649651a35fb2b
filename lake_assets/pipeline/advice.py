"""Why a delivery is where it is, and the command that would move it on."""

import shlex

from lake_assets.config.loading import Feed
from lake_assets.pipeline.records import Delivery
from lake_assets.schema.drift import suggest_renames


def explain(delivery: Delivery) -> list[str]:
    """Its reasons, and any schema change that is not one of them."""
    lines = [reason.message for reason in delivery.reasons]
    changes = [change.describe() for change in delivery.changes]
    return lines + [text for text in changes if not any(line.startswith(text) for line in lines)]


def command(verb: str, feed: Feed, delivery: Delivery, *options: str) -> str:
    name = delivery.file
    words = [*options, "--", name] if name.startswith("-") else [name, *options]
    return shlex.join(["lake", verb, feed.name, *words])


def next_steps(feed: Feed, delivery: Delivery) -> list[str]:
    retry = f"after editing {feed.label}: lake retry {feed.name}"
    if delivery.state == "loaded" and delivery.quarantined:
        return [f"To see the rows: {command('show', feed, delivery)}", f"To replay them, {retry}"]
    if delivery.state != "held":
        return []
    steps = []
    if renames := suggest_renames(delivery.changes):
        options = [word for new, old in renames.items() for word in ("--rename", f"{new}={old}")]
        steps.append(f"If it is a rename: {command('approve', feed, delivery, *options)}")
    if any(reason.kind == "quality" for reason in delivery.reasons):
        steps.append(f"For the details: {command('show', feed, delivery)}")
    if not any(reason.final for reason in delivery.reasons):
        steps.append(f"To load it as it is: {command('approve', feed, delivery)}")
    if any(r.final or r.kind == "quality" for r in delivery.reasons):
        steps.append(f"To judge it again, {retry}")
    return [*steps, f"To give it up: {command('reject', feed, delivery)}"]
