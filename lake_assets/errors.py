"""Failures that a user can act on. Their text is printed, so it never quotes personal data."""

import difflib
import json
import logging
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from lake_assets.escaping import one_line


class LakeError(Exception):
    """A failure whose text is safe to print, with the exit code that it leads to."""

    exit_code = 3


class DataError(LakeError):
    """The data did not pass."""

    exit_code = 1


class Unreadable(DataError):
    """A file cannot be read as a table.

    `advice` holds the `source` settings that would surely read it, which the message then names
    and `lake add` applies. Where a person must choose, the cause names each with `as_setting`.
    `guess` holds likely `source` and `columns` settings, which only a draft may use.
    """

    def __init__(
        self,
        cause: str,
        advice: Mapping[str, object] | None = None,
        guess: Mapping[str, Any] | None = None,
    ) -> None:
        self.advice, self.guess = dict(advice or {}), dict(guess or {})
        settings = " and ".join(as_setting(f"source.{k}", v) for k, v in self.advice.items())
        super().__init__(f"{cause}; set {settings}" if settings else cause)


def as_setting(key: str, value: object) -> str:
    """Returns a setting as messages show it, such as `source.delimiter: "^"`. JSON is YAML too."""
    return f"`{key}: {json.dumps(value, ensure_ascii=False)}`"


class ConfigError(LakeError):
    """Wrong usage, configuration or ruleset."""

    exit_code = 2


class ServiceError(LakeError):
    """A disk, bucket or database failed. Running again is safe."""


class FileChanged(ServiceError):
    """A file is gone, or is no longer the version that was listed."""


class RaisedElsewhere(Exception):
    """Stands for an unforeseen error in another process. Its text is that one's `where_raised`."""


def where_raised(error: BaseException) -> str:
    """All that may be said of an error whose text could quote data."""
    if isinstance(error, RaisedElsewhere):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if "lake_assets" in frame.filename] or frames
    return f"{type(error).__name__} at {Path(own[-1].filename).name}:{own[-1].lineno}"


def log_stack(error: BaseException) -> None:
    """Logs an error's stack frames, which hold no data, without its text."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("lake_assets").error("%s was raised at:\n%s", type(error).__name__, frames)


def first_line(error: BaseException) -> str:
    """Only for an error whose text cannot quote data."""
    return str(error).partition("\n")[0] or type(error).__name__


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A sentence, with a leading space, naming the nearest choice; empty when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.55)
    return f" Did you mean `{one_line(by_folded[nearest[0]])}`?" if nearest else ""
