"""Statistics that are taken block by block, and merged without losing digits."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import polars as pl

from lake_assets.quality.measuring.context import DeliveryStats, RuleContext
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
class ExactSum:
    """A column's count and sum, free of rounding unless it is infinite or NaN."""

    count: int
    exact: Fraction | float

    @staticmethod
    def of(partial_sums: Sequence[Mapping[str, Any]], kind: str) -> "ExactSum":
        count = sum(part["count"] for part in partial_sums)
        sums = [part["low"] + part.get("high", 0) * _HALF for part in partial_sums]
        if not math.isfinite(rough := sum(map(float, sums))):
            return ExactSum(count, rough)
        _, scale = types.decimal_shape(kind) or (0, 0)
        return ExactSum(count, sum(map(Fraction, sums), Fraction()) / 10**scale)

    @property
    def sum(self) -> float | None:
        return float(self.exact) if self.count else None

    @property
    def mean(self) -> float | None:
        return float(self.exact / self.count) if self.count else None


def exact_sum(ctx: RuleContext, name: str) -> Callable[[DeliveryStats], ExactSum]:
    """Requests the sum of a numeric column over the rows in scope."""
    kind = ctx.column_types[name]
    sums = ctx.per_block(partial_sum(ctx.in_scope(ctx.number(name)), kind))
    return lambda stats: ExactSum.of(sums(stats), kind)


def extremes(
    ctx: RuleContext, values: pl.Expr
) -> Callable[[DeliveryStats], tuple[float, float] | None]:
    """The least and the greatest value in scope. As in Spark, NaN is greater than any number."""
    values = ctx.in_scope(values)
    lows, highs = (ctx.per_block(end.cast(pl.Float64)) for end in (values.min(), values.nan_max()))

    def read(stats: DeliveryStats) -> tuple[float, float] | None:
        found = [value for value in (*lows(stats), *highs(stats)) if value is not None]
        found.sort(key=lambda value: (math.isnan(value), value))
        return (found[0], found[-1]) if found else None

    return read


def central_moments(
    ctx: RuleContext, x: pl.Expr, y: pl.Expr, wanted: list[tuple[int, int]]
) -> Callable[[DeliveryStats], list[float] | None]:
    """For each (p, q), the mean of (x - mean x)^p (y - mean y)^q over rows that have both.

    Each block sums powers about its own means; the binomial theorem moves them to the common ones.
    """
    both = x.is_not_null() & y.is_not_null()
    sides = [pl.when(both).then(side.cast(pl.Float64)) for side in (x, y)]
    bounds = [extremes(ctx, side) for side in sides]
    xs, ys = (ctx.in_scope(side) for side in sides)
    counts, centres = (
        ctx.per_block(xs.count()),
        [ctx.per_block(xs.mean()), ctx.per_block(ys.mean())],
    )
    sums = {
        (i, j): ctx.per_block(math.prod([xs - xs.mean()] * i + [ys - ys.mean()] * j).sum())  # type: ignore
        for p, q in wanted
        for i in range(p + 1)
        for j in range(q + 1)
        if i + j
    } | {(0, 0): counts}

    def read(stats: DeliveryStats) -> list[float] | None:
        sizes = counts(stats)
        filled = [block for block, size in enumerate(sizes) if size]
        if not filled:
            return None
        rows, shifts = sum(sizes), []
        for centre in centres:
            mean = sum(centre(stats)[b] * sizes[b] for b in filled) / rows
            shifts.append({b: centre(stats)[b] - mean for b in filled})
        # Rounding in the mean would give a constant column a spread.
        flat_x, flat_y = (len(set(bound(stats) or ())) == 1 for bound in bounds)

        def moment(p: int, q: int) -> float:
            if (p and flat_x) or (q and flat_y):
                return 0.0
            terms = (
                math.prod([shifts[0][b]] * (p - i) + [shifts[1][b]] * (q - j))
                * (math.comb(p, i) * math.comb(q, j) * sums[i, j](stats)[b])
                for b in filled
                for i in range(p + 1)
                for j in range(q + 1)
            )
            return sum(terms) / rows

        return [moment(p, q) for p, q in wanted]

    return read
