"""What a rule type measures in one delivery, before any condition is applied."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from lake_assets.schema.names import ROW


@dataclass(frozen=True, slots=True)
class RowSet:
    """Some rows of one delivery. Their numbers are fetched only when someone asks."""

    count: int = 0
    numbers: Callable[[], pl.Series] = lambda: pl.Series(ROW, [], pl.Int64)

    @staticmethod
    def of(numbers: pl.Series) -> "RowSet":
        return RowSet(len(numbers), lambda: numbers)

    @staticmethod
    def in_any(sets: Sequence["RowSet"]) -> "RowSet":
        filled = [rows for rows in sets if rows.count]
        if len(filled) < 2:
            return filled[0] if filled else RowSet()
        return RowSet.of(pl.concat([rows.numbers() for rows in filled]).unique())

    @staticmethod
    def in_all(sets: Sequence["RowSet"]) -> "RowSet":
        if not all(rows.count for rows in sets):
            return RowSet()
        common = sets[0].numbers()
        for rows in sets[1:]:
            common = common.filter(common.is_in(rows.numbers().implode()))
        return RowSet.of(common)


@dataclass(slots=True)
class Measurement:
    """One clause's value, metrics and failing rows in one delivery."""

    value: float | None
    """What the condition or threshold judges; with neither, it must be 1. None: no values."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """By the last part of their keys, such as `Mean`; by the whole key if the subject differs."""
    failing: RowSet | None = None
    """None for a rule without row outcomes."""
    scope: int = 0
    """The rows that were judged."""
    value_without_failures: float = 1.0
    """The value once the failing rows are set aside."""
    wanted: str = ""
    """What each row has to be."""
    needs_rows: bool = True
    """Having no value fails the rule, unless a filter is the cause."""
    problem: str | None = None
    """Fails the rule, whatever the value."""
    note: str | None = None
    """Said in the message, pass or fail."""
    distributions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    remember: dict[str, float] = field(default_factory=dict)
    """More for the history to keep, named like `metrics`."""


def measured(statistic: str, value: float | None, **more: Any) -> Measurement:
    """Returns a measurement whose value is its one metric."""
    return Measurement(value, {} if value is None else {statistic: float(value)}, **more)


def ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
