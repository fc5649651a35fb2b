"""Finds where a document keeps its rows, to name the `source.records` that reads them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading.column_names import PERSONAL_DATA
from lake_assets.schema.names import normalise

KeyPath = tuple[str, ...]
_USUAL_NAMES = frozenset({"data", "records", "results", "rows", "value", "features", "hits"})
_IDENTIFIER = re.compile(r"(?:.*_)?(?:id|no|number)")
_MOST_CHOICES = 5


def is_usual_wrapper(key: str) -> bool:
    """Whether APIs commonly put their rows under this key."""
    return normalise(key) in _USUAL_NAMES


def lists_of_records(document: dict[str, Any]) -> Iterator[KeyPath]:
    """Yields the paths to the outermost lists of objects."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from ((key, *path) for path in lists_of_records(value))
        elif isinstance(value, list):
            is_usual = is_usual_wrapper(key) or len(document) == 1
            if any(isinstance(item, dict) for item in value) or (is_usual and not value):
                yield (key,)


def ask_for_records(cause: str, document: dict[str, Any], paths: Sequence[KeyPath]) -> Unreadable:
    """Returns a refusal that advises the one sure path, or else offers each that may be meant."""
    if any(PERSONAL_DATA.search(key) for path in paths for key in path):
        return Unreadable(f"{cause}; set source.records to the path of its rows")
    owners = [owner for path in paths if (owner := _record_around(document, path)) is not None]
    if len(paths) == 1 and not owners:
        return Unreadable(cause, advice={"records": _written(paths[0])})
    choices = [*dict.fromkeys([*paths[:_MOST_CHOICES], *owners[:1]])]
    settings = " or ".join(as_setting("source.records", _written(path)) for path in choices)
    return Unreadable(f"{cause}; say which are its rows, with {settings}")


def _record_around(document: dict[str, Any], path: KeyPath) -> KeyPath | None:
    """Returns the path of an object around the list that has an id, and so may be the row."""
    if not path or (is_usual_wrapper(path[-1]) and "id" not in document):
        return None
    for depth, step in enumerate(path):
        if any(_IDENTIFIER.fullmatch(normalise(key)) for key in document):
            return path[:depth]
        document = document[step]
    return None


def _written(path: KeyPath) -> str:
    return ".".join(key if key.isidentifier() else normalise(key) for key in path) or "."
