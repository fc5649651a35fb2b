"""Statistics that are taken block by block, and merged without losing digits."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import polars as pl

from lake_assets.quality.asking import Ask, Facts
from lake_assets.schema import types

_HALF = 10**18


def partial_sum(values: pl.Expr, kind: str) -> pl.Expr:
    """One block's count and sum. A decimal is summed in two halves, which cannot overflow."""
    if types.decimal_shape(kind):
        high, low = (values.to_physical() // _HALF).sum(), (values.to_physical() % _HALF).sum()
        return pl.struct(count=values.count(), low=low, high=high)
    wide = pl.Int128 if kind in types.INTEGER_DIGITS else pl.Float64
    return pl.struct(count=values.count(), low=values.cast(wide).sum())


@dataclass(frozen=True, slots=True)
class Total:
    count: int
    exact: Fraction | float

    @staticmethod
    def of(partial_sums: Sequence[Mapping[str, Any]], kind: str) -> "Total":
        count = sum(part["count"] for part in partial_sums)
        sums = [part["low"] + part.get("high", 0) * _HALF for part in partial_sums]
        if not math.isfinite(rough := sum(map(float, sums))):
            return Total(count, rough)
        _, scale = types.decimal_shape(kind) or (0, 0)
        return Total(count, sum(map(Fraction, sums), Fraction()) / 10**scale)

    @property
    def sum(self) -> float | None:
        return float(self.exact) if self.count else None

    @property
    def mean(self) -> float | None:
        return float(self.exact / self.count) if self.count else None


def total_of(ask: Ask, name: str) -> Callable[[Facts], Total]:
    kind = ask.needs.columns[name]
    sums = ask.parts(partial_sum(ask.in_scope(ask.number(name)), kind))
    return lambda facts: Total.of(sums(facts), kind)


def extremes(ask: Ask, values: pl.Expr) -> Callable[[Facts], tuple[float, float] | None]:
    """The least and the greatest value in scope. As in Spark, NaN is greater than any number."""
    values = ask.in_scope(values)
    lows, highs = (ask.parts(end.cast(pl.Float64)) for end in (values.min(), values.nan_max()))

    def read(facts: Facts) -> tuple[float, float] | None:
        found = [value for value in (*lows(facts), *highs(facts)) if value is not None]
        found.sort(key=lambda value: (math.isnan(value), value))
        return (found[0], found[-1]) if found else None

    return read


def central_moments(
    ask: Ask, x: pl.Expr, y: pl.Expr, wanted: list[tuple[int, int]]
) -> Callable[[Facts], list[float] | None]:
    """For each (p, q), the mean of (x - mean x)^p (y - mean y)^q over rows that have both.

    Each block sums powers about its own means; the binomial theorem moves them to the common ones.
    """
    both = x.is_not_null() & y.is_not_null()
    sides = [pl.when(both).then(side.cast(pl.Float64)) for side in (x, y)]
    bounds = [extremes(ask, side) for side in sides]
    xs, ys = (ask.in_scope(side) for side in sides)
    counts, centres = ask.parts(xs.count()), [ask.parts(xs.mean()), ask.parts(ys.mean())]
    sums = {
        (i, j): ask.parts(math.prod([xs - xs.mean()] * i + [ys - ys.mean()] * j).sum())  # type: ignore
        for p, q in wanted
        for i in range(p + 1)
        for j in range(q + 1)
        if i + j
    } | {(0, 0): counts}

    def read(facts: Facts) -> list[float] | None:
        sizes = counts(facts)
        filled = [block for block, size in enumerate(sizes) if size]
        if not filled:
            return None
        rows, shifts = sum(sizes), []
        for centre in centres:
            mean = sum(centre(facts)[b] * sizes[b] for b in filled) / rows
            shifts.append({b: centre(facts)[b] - mean for b in filled})
        # Rounding in the mean would give a constant column a spread.
        flat_x, flat_y = (len(set(bound(facts) or ())) == 1 for bound in bounds)

        def moment(p: int, q: int) -> float:
            if (p and flat_x) or (q and flat_y):
                return 0.0
            terms = (
                math.prod([shifts[0][b]] * (p - i) + [shifts[1][b]] * (q - j))
                * (math.comb(p, i) * math.comb(q, j) * sums[i, j](facts)[b])
                for b in filled
                for i in range(p + 1)
                for j in range(q + 1)
            )
            return sum(terms) / rows

        return [moment(p, q) for p, q in wanted]

    return read
