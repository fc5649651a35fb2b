"""The settings that loaded rows depend on. Editing one stops the feed until it is rebuilt."""

import hmac
from collections.abc import Iterable

from lake_assets.config.loading import MASK_KEY, Feed
from lake_assets.errors import ConfigError
from lake_assets.pipeline.state import State

PARTIAL_ROWS = "partial_rows"
"""Some loaded rows leave out unchanged values, whatever the feed file says today."""


def meaning_of(feed: Feed, columns: Iterable[str]) -> dict[str, str]:
    settings = feed.settings
    meaning: dict[str, str] = {f"mask.{name}": settings.mask.get(name, "keep") for name in columns}
    if feed.mask_key and "hash" in meaning.values():
        meaning[MASK_KEY] = hmac.digest(feed.mask_key, b"fingerprint", "sha256").hex()[:8]
    return meaning | {
        "load": settings.load,
        "key": ", ".join(settings.row_key) or "none",
        "order_by": settings.order_by or "none",
        "source.order": settings.source.order,
    }


def meaning_today(feed: Feed, state: State) -> dict[str, str]:
    masks = [key for key in state.shape.meaning if key.startswith("mask.")]
    return meaning_of(feed, [key.removeprefix("mask.") for key in masks])


def edits(feed: Feed, state: State) -> dict[str, str]:
    """By setting, how it differs from when the rows were loaded."""
    then, today = state.shape.meaning, meaning_today(feed, state)
    changed = {
        key: f"{key} was {old}, is {today[key]}"
        for key, old in then.items()
        if today.get(key, old) != old
    }
    if MASK_KEY in changed:
        changed[MASK_KEY] = f"{MASK_KEY} is another key"
    return changed


def require_same_meaning(feed: Feed, state: State) -> None:
    if changed := edits(feed, state):
        raise ConfigError(
            f"{feed.label} changes what the loaded rows mean: {'; '.join(changed.values())}. "
            f"Undo the edit, or run `{feed.command('rebuild')}`."
        )
