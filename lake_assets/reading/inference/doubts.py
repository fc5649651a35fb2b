"""Says why a column can be read in two ways, and names settings that fit its values."""

import re
from enum import Enum

import polars as pl

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading.inference import date_parsing, traits
from lake_assets.reading.inference.column_stats import ColumnStats
from lake_assets.reading.inference.redaction import redacted_text
from lake_assets.reading.settings import date_format_parts

_IN_DIGITS = re.compile(r"\d\d?([-/.])\d\d?([-/.])\d")
_WITH_MONTH_NAME = re.compile(r"\d\d?([-/. ]*)[A-Za-z]+\.?([-/, ]*)\d")


class Doubt(Enum):
    """What cannot be told from a column's values."""

    MARK = "could have a decimal mark or a thousands mark"
    MARK_BESIDE_COMMAS = f"{MARK} (other values have decimal commas)"
    ORDER = "could have the day or the month first"
    YEAR = "has a two-digit year"
    MISFIT = "is no date in the feed's date format"


def refusal(
    name: str, stats: ColumnStats, doubt: Doubt, date_format: str | None, secretive: bool
) -> Unreadable:
    """Returns the error for a column in doubt. A person has to choose among its settings."""
    where, cell = f"column {name}: a value", ""
    if stats.ambiguous:
        line, cell = stats.ambiguous
        where = f"column {name}, line {line}: {redacted_text(cell, secretive)}"
    if doubt in (Doubt.MARK, Doubt.MARK_BESIDE_COMMAS):
        choices = [as_setting("source.decimal", mark) for mark in ".,"]
    else:
        choices = _date_settings(name, stats.flags, cell.strip(), date_format)
    as_text = f"{as_setting(f'columns.{name}.type', 'string')} to keep it as text"
    return Unreadable(f"{where} {doubt.value}; set {', or '.join([*choices, as_text])}")


def _date_settings(name: str, flags: int, cell: str, stated: str | None) -> list[str]:
    # The feed's own format may be right for its other columns.
    keys = [f"columns.{name}.format"] if stated else []
    if not stated or flags & (traits.MISFIT | traits.SHORT_YEAR):
        keys.insert(0, "source.date_format")
    short_year = bool(flags & traits.SHORT_YEAR)
    found = (_format_of(cell, order, short_year, stated) for order in _orders(flags, stated))
    formats = [*dict.fromkeys(filter(None, found))]
    if formats:
        return [as_setting(key, each) for key in keys for each in formats]
    others = "to make bad rows of the values that do not fit"
    if flags & traits.MISFIT and not short_year:
        kind = "timestamp" if flags & traits.TIME else "date"
        return [f"{as_setting(f'columns.{name}.type', kind)} {others}"]
    found = (_format_of(cell, order, short_year, None) for order in (True, False))
    formats = [*dict.fromkeys(filter(None, found))]
    return [f"{as_setting(f'columns.{name}.format', each)} {others}" for each in formats]


def _orders(flags: int, stated: str | None) -> list[bool]:
    """Returns the orders that every value fits: True for the day first, False for the month."""
    day_first = date_parsing.stated_day_first(stated)
    if flags & traits.MISFIT:
        return [] if flags & traits.NOT_TURNED else [not day_first]
    if day_first is not None:
        return [day_first]
    ruled_out = {True: traits.MONTH_FIRST, False: traits.DAY_FIRST}
    return [order for order, sign in ruled_out.items() if not flags & sign]


def _format_of(cell: str, day_first: bool, short_year: bool, stated: str | None) -> str | None:
    """Returns a format in that order that reads the cell, if there is one."""
    year, candidates = "yy" if short_year or not re.search(r"\d{4}", cell) else "yyyy", []
    if signs := _IN_DIGITS.match(cell):
        first, second = ("dd", "MM") if day_first else ("MM", "dd")
        candidates.append(f"{first}{signs[1]}{second}{signs[2]}{year}")
    elif signs := _WITH_MONTH_NAME.match(cell):
        candidates.append(f"dd{signs[1]}MMM{signs[2]}{year}")
    if stated:
        turned = {"%d": "%m", "%m": "%d"}
        candidates.append("".join(turned.get(part, part) for part in date_format_parts(stated)))
    for each in candidates:
        if date_parsing.parse_as(pl.Series([cell]), "timestamp", each, "UTC").count():
            return each
    return None
