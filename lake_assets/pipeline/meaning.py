"""The settings that loaded rows depend on. Editing one stops the feed until it is rebuilt."""

import hmac
from collections.abc import Iterable
from dataclasses import replace

from lake_assets.config.loading import MASK_KEY, Feed
from lake_assets.errors import ConfigError
from lake_assets.pipeline.key_settings import key_settings, leaves_keys_alike
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import Entry
from lake_assets.pipeline.state import State

PARTIAL_ROWS = "partial_rows"
"""Some loaded rows leave out unchanged values, whatever the feed file says today."""
_OF_READING = (
    "source.date_format",
    "source.decimal",
    "source.timezone",
    "source.encoding",
    "source.null_values",
    "position.",
)


def meaning_of(feed: Feed, columns: Iterable[str]) -> dict[str, str]:
    settings = feed.settings
    meaning: dict[str, str] = {f"mask.{name}": settings.mask.get(name, "keep") for name in columns}
    if feed.mask_key and "hash" in meaning.values():
        meaning[MASK_KEY] = hmac.digest(feed.mask_key, b"fingerprint", "sha256").hex()[:8]
    return (
        meaning
        | key_settings(settings)
        | {
            "load": settings.load,
            "key": ", ".join(settings.row_key) or "none",
            "order_by": settings.order_by or "none",
            "source.order": settings.source.order,
        }
    )


def meaning_today(feed: Feed, state: State) -> dict[str, str]:
    masks = [key for key in state.shape.meaning if key.startswith("mask.")]
    return meaning_of(feed, [key.removeprefix("mask.") for key in masks])


def edits(lane: Lane) -> dict[str, str]:
    """Returns, by setting, how it differs in a way that matters to the loaded rows."""
    if not (then := lane.state.shape.meaning):
        return {}
    today = meaning_today(lane.feed, lane.state)
    # Format 1 did not record declared types, but the agreed schema shows them.
    then = {key: "none" for key in today if key.startswith("columns.")} | then
    changed = {
        key: f"{key} was {old}, is {today[key]}"
        for key, old in then.items()
        if today.get(key, old) != old and not leaves_keys_alike(lane, key, old, today[key])
    }
    if MASK_KEY in changed:
        changed[MASK_KEY] = f"{MASK_KEY} is another key"
    return changed


def are_of_reading(changed: Iterable[str]) -> bool:
    """Whether these edits may only be following a sender who now writes values differently."""
    return all(key.startswith(_OF_READING) for key in changed)


def require_same_meaning(lane: Lane) -> None:
    if changed := edits(lane):
        feed = lane.feed
        keep = (
            " If the loaded rows are right, and it is the sender who has changed, run "
            f"`{feed.command('rebuild', '--keep-rows')}`."
        )
        raise ConfigError(
            f"{feed.label} changes what the loaded rows mean: {'; '.join(changed.values())}. "
            f"Undo the edit, or run `{feed.command('rebuild')}`.{keep * are_of_reading(changed)}"
        )


def unrecorded_meaning(lane: Lane) -> Entry | None:
    """Returns the entry that records today's settings, if the ledger has others or lacks some."""
    shape = lane.state.shape
    meaning = shape.meaning and shape.meaning | meaning_today(lane.feed, lane.state)
    return Entry(shape=replace(shape, meaning=meaning)) if meaning != shape.meaning else None


def record_meaning(lane: Lane) -> None:
    """Records a harmless edit, so that the next one is compared with it."""
    require_same_meaning(lane)
    if entry := unrecorded_meaning(lane):
        lane.log.commit(entry)
