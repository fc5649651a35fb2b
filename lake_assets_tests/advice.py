"""Follows the settings that a message names."""

import re

import yaml


def settings_in(message):
    """Each `source.key: value` or `columns.name.key: value` in it, as a path and a value."""
    found = re.findall(r"`((?:source|columns)(?:\.\w+)+): (.+?)`", message)
    return [(key.split("."), yaml.safe_load(value)) for key, value in found]


def follow_advice(box, feed="f", only=None):
    """Puts the settings that the feed's holds name into its file, and retries.

    Where a message offers a choice, `only` is the index of the one to take.
    """
    deliveries = box.json("status", feed, code=None)["feeds"][feed]["deliveries"]
    named = settings_in(" ".join(r["message"] for d in deliveries for r in d["reasons"]))
    assert named, deliveries
    settings = yaml.safe_load((box.root / f"feeds/{feed}.yaml").read_text()) or {}
    for (*parents, key), value in named if only is None else [named[only]]:
        place = settings
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = value
    box.feed(feed, yaml.safe_dump(settings, sort_keys=False))
    return box.lake("retry", feed, code=None)
