"""Reads the sample that a feed is drafted from, and finds the settings that it needs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from lake_assets.config.file_settings import file_settings, input_under
from lake_assets.errors import Unreadable
from lake_assets.escaping import one_line
from lake_assets.privacy.detect import suspect_cells, suspect_names
from lake_assets.privacy.scrub import scrub
from lake_assets.reading.inputs import Expectation, Input
from lake_assets.reading.outputs import Layout, Reading
from lake_assets.reading.scan import scan
from lake_assets.schema import field_paths, types
from lake_assets.schema.columns import Column
from lake_assets.schema.names import PROBLEM, normalise

_DECIMAL_MARK_SIGNS = {",": r",[0-9]{1,2}$", ".": r"\.[0-9]{1,2}$"}
_MONEY = r"^[-(]?\p{Sc}? ?-?[0-9][0-9,. ]* ?\p{Sc}?\)?$"


@dataclass(frozen=True)
class Sample:
    """A sample's rows, and the settings under which they were read."""

    columns: tuple[Column, ...]
    good_rows: pl.DataFrame
    rows: int
    layout: Layout | None
    personal: Mapping[str, str]
    """Column, and why it looks personal."""
    source: Mapping[str, Any]
    stated: Mapping[str, dict[str, Any]]
    """By column, its settings."""
    is_guessed: bool = False
    """The columns' positions are a guess."""


def read_sample(path: Path, source: Mapping[str, Any], columns: Mapping[str, Any]) -> Sample:
    """Reads a file under the given settings, and under those that a refusal of it advises."""
    stated = {normalise(n): c if isinstance(c, dict) else {"type": c} for n, c in columns.items()}
    delivery, expectation = _input(path, source, stated)
    reading, blocks = _scan(delivery, expectation)
    if advice := {key: value for key, value in reading.advice.items() if key not in source}:
        return read_sample(path, {**source, **advice}, stated)
    if (guess := reading.guess) and not stated:
        sample = read_sample(path, guess["source"] | dict(source), guess["columns"])
        return replace(sample, is_guessed=True)
    name = one_line(path.name)
    if reading.unreadable:
        raise Unreadable(f"{name}: {reading.unreadable}")
    if not reading.rows:
        raise Unreadable(f"{name} has no rows to learn from. Give a fuller sample")
    found = {column.name: column.type for column in reading.columns}
    if any(scrub(column) != column for column in found):
        raise Unreadable(f"The first row of {name} looks like personal data, not a header")
    rows = pl.concat(blocks)
    if signs := {n: {"strip": s} for n in found if n not in stated and (s := _currency(rows[n]))}:
        return read_sample(path, source, stated | signs)
    personal = suspect_names(found)
    for block in blocks:
        personal = suspect_cells(block, list(found)).get(delivery.id, {}) | personal
    return Sample(
        columns=reading.columns,
        good_rows=rows.filter(pl.col(PROBLEM).is_null()),
        rows=reading.rows,
        layout=reading.layout,
        personal={p: personal[p] for p, _ in field_paths.leaves(found) if p in personal},
        source=_spellings(delivery, expectation, found, rows) | dict(source),
        stated=stated,
    )


def _input(
    path: Path, source: Mapping[str, Any], columns: Mapping[str, Any]
) -> tuple[Input, Expectation]:
    delivery, expectation = input_under(file_settings(source, columns), path)
    return delivery, replace(expectation, secretive=True)


def _scan(delivery: Input, expectation: Expectation) -> tuple[Reading, list[pl.DataFrame]]:
    result = scan([delivery], expectation, lambda _: lambda block: block)
    return result.readings[delivery.id], [b for group in result.groups for b in group.results]


def _currency(values: pl.Series) -> str:
    """Returns the currency sign of a text column that holds amounts in one currency."""
    if values.dtype != pl.String or not values.drop_nulls().str.contains(_MONEY).all():
        return ""
    signs = values.str.extract(r"(\p{Sc})").drop_nulls().unique()
    return signs.item() if len(signs) == 1 else ""


def _spellings(
    delivery: Input, expectation: Expectation, columns: Mapping[str, str], rows: pl.DataFrame
) -> dict[str, str]:
    """Returns what this file made plain, by a day past the 12th say, and the next may not."""
    dates = [name for name, kind in columns.items() if kind in ("date", "timestamp")]
    numbers = [name for name, kind in columns.items() if types.is_numeric(kind)]
    as_text = replace(expectation, declared=dict.fromkeys(dates + numbers, "string"))
    texts = pl.concat(_scan(delivery, as_text)[1])
    orders, marks = set(), set()
    for name in dates:
        first = texts[name].str.extract(r"^\s*([0-9]{1,2})[/.-][0-9]{1,2}[/.-][0-9]{4}").cast(int)
        if first.count():
            orders.add("dd/MM/yyyy" if (first == rows[name].dt.day()).all() else "MM/dd/yyyy")
    for name in numbers:
        marks |= {
            m for m, sign in _DECIMAL_MARK_SIGNS.items() if texts[name].str.contains(sign).any()
        }
    has_commas = any(texts[name].str.contains(",").any() for name in numbers)
    found = {"date_format": orders, "decimal": marks if has_commas else set()}
    return {setting: choices.pop() for setting, choices in found.items() if len(choices) == 1}
