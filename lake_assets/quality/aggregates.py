"""Statistics that are taken block by block, and merged without losing digits."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import polars as pl

from lake_assets.quality.asking import Ask, Facts
from lake_assets.schema import types


def exact_sum(values: pl.Expr, kind: str) -> pl.Expr:
    """A sum in a type wide enough not to overflow."""
    if shape := types.decimal_shape(kind):
        return values.cast(pl.Decimal(types.MAX_PRECISION, shape[1])).sum()
    return values.cast(pl.Int128 if kind in types.INTEGER_DIGITS else pl.Float64).sum()


def _add(numbers: Iterable[Any]) -> Any:
    """Exact, unless one of them is NaN or infinite."""
    numbers = list(numbers)
    if all(map(math.isfinite, numbers)):
        return numbers[0] if len(numbers) == 1 else sum(map(Fraction, numbers))
    return sum(map(float, numbers))


@dataclass(frozen=True, slots=True)
class Total:
    count: int
    exact: Any

    @property
    def sum(self) -> float | None:
        return float(self.exact) if self.count else None

    @property
    def mean(self) -> float | None:
        exact = self.exact if isinstance(self.exact, float) else Fraction(self.exact)
        return float(exact / self.count) if self.count else None


def total_of(ask: Ask, name: str) -> Callable[[Facts], Total]:
    values = ask.in_scope(ask.number(name))
    count, sums = ask.total(values.count()), ask.parts(exact_sum(values, ask.needs.columns[name]))
    return lambda facts: Total(count(facts), _add(sums(facts)))


def extremes(ask: Ask, values: pl.Expr) -> Callable[[Facts], tuple[float, float] | None]:
    """The least and the greatest value in scope. As in Spark, NaN is greater than any number."""
    values = ask.in_scope(values).cast(pl.Float64)
    lows, highs = ask.parts(values.min()), ask.parts(values.nan_max())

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
