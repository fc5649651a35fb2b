"""A ruleset bound to a table's columns: measure each block, then combine them by delivery."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

import polars as pl

from lake_assets.quality.asking import Derivation, Needs, References
from lake_assets.quality.findings import Rows, Unmeasurable
from lake_assets.quality.judging import Judge, Measured
from lake_assets.quality.kept import KeptRows, by_delivery
from lake_assets.quality.limits import OverLimit
from lake_assets.quality.ruleset import Ruleset
from lake_assets.quality.runner import LocalRunner, Runner
from lake_assets.quality.sources import FileFacts, Reference
from lake_assets.schema.dtypes import polars_schema
from lake_assets.schema.names import DELIVERY, EXEMPT, ROW

__all__ = ["FileFacts", "Measured", "Partial", "Plan", "Reference"]


@dataclass(frozen=True, slots=True)
class Partial:
    """What one block contributes."""

    totals: pl.DataFrame
    """Small: one row of aggregates for each delivery."""
    broken: Mapping[tuple[int, str], str]
    """Why a derived column could not be computed for a delivery."""
    rows: KeptRows | None
    """Large, and needed only by the SQL runners and for naming the failing rows."""


class Plan:
    def __init__(
        self,
        ruleset: Ruleset,
        columns: Mapping[str, str],
        *,
        aliases: Mapping[str, str] = {},
        secret: frozenset[str] = frozenset(),
        row_mode: bool = False,
        now: datetime | None = None,
    ) -> None:
        self.ruleset = ruleset
        self._row_mode = row_mode
        now = (now or datetime.now(UTC)).astimezone(UTC)
        self._needs = Needs(dict(columns), dict(aliases), frozenset(secret), now)
        self._judge = Judge(ruleset, self._needs, row_mode)
        self._overran: dict[tuple[int, str], str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Planning is deterministic, so the arguments stand for the closures.
        needs = self._needs
        settings: dict[str, Any] = {"aliases": needs.aliases, "secret": needs.secret}
        build = partial(Plan, row_mode=self._row_mode, now=needs.now, **settings)
        return build, (self.ruleset, needs.columns)

    @property
    def columns_read(self) -> frozenset[str]:
        """The only columns whose values or types matter."""
        return frozenset(self._needs.read)

    @property
    def nulls_read(self) -> frozenset[str]:
        """Further columns, of which it matters only where they are NULL."""
        return frozenset(self._needs.nulls_read - self._needs.read)

    def measure(self, block: pl.DataFrame) -> Partial:
        """Safe to call from several threads at once."""
        needs = self._needs
        exempt = pl.col(EXEMPT).fill_null(False) if EXEMPT in block.columns else pl.lit(False)
        read = {*needs.read, DELIVERY, ROW, EXEMPT}
        # Picked one by one, since a query would first copy every column into a single chunk.
        block = pl.DataFrame([series for series in block if series.name in read]).with_columns(
            *(_nulls_of(block.get_column(name)) for name in self.nulls_read), exempt.alias(EXEMPT)
        )
        broken: dict[tuple[int, str], str] = {}
        for name, derive in needs.derived.values():
            block = block.hstack([self._derive(name, derive, block, broken)])
        block = block.lazy().with_columns(**needs.tests.named).collect(engine="in-memory")
        deliveries = block[DELIVERY]
        if block.height and deliveries.min() == deliveries.max():
            grouped = block.lazy().select(pl.col(DELIVERY).first(), **needs.totals.named)
        else:
            grouped = block.lazy().group_by(DELIVERY).agg(**needs.totals.named)
        totals = grouped.collect(engine="in-memory")
        failed = [name for name in needs.tests.named if block[name].any()]
        if block[EXEMPT].any():
            block = block.filter(~pl.col(EXEMPT))
        keeps_rows = failed or needs.wholes
        rows = KeptRows.of(block, list(needs.kept), failed) if keeps_rows else None
        return Partial(totals, broken, rows)

    def _derive(
        self, name: str, derive: Derivation, block: pl.DataFrame, broken: dict[tuple[int, str], str]
    ) -> pl.Series:
        """A derived column, NULL throughout any delivery for which it cannot be computed."""
        ids = block[DELIVERY]
        only = (ids[0], name) if block.height and ids.min() == ids.max() else None
        try:
            if only in self._overran:  # one file's blocks must not use up the whole batch's time
                raise OverLimit(self._overran[only])
            return derive(block).alias(name)
        except Unmeasurable as problem:
            if only:
                broken[only] = str(problem)
                if isinstance(problem, OverLimit):
                    self._overran[only] = str(problem)
                return derive(block.clear()).clear(block.height).alias(name)
        runs = block.with_columns(pl.col(DELIVERY).rle_id().alias("#run")).partition_by("#run")
        return pl.concat([self._derive(name, derive, run, broken) for run in runs])

    def combine(
        self,
        partials: Sequence[Partial],
        deliveries: Sequence[int],
        references: Callable[[int], References] = lambda delivery: {},
        runner: Runner | None = None,
    ) -> dict[int, Measured]:
        """Blocks of other deliveries are ignored. By default SQL runs on the partials' rows."""
        totals: dict[int, dict[str, list[Any]]] = {d: defaultdict(list) for d in deliveries}
        broken: dict[int, dict[str, str]] = defaultdict(dict)
        for part in partials:
            for row in part.totals.iter_rows(named=True):
                if (known := totals.get(row.pop(DELIVERY))) is not None:
                    for name, value in row.items():
                        known[name].append(value)
            for (delivery, name), why in part.broken.items():
                broken[delivery][name] = why
        blocks = [part.rows for part in partials if part.rows is not None]
        wholes = self._wholes(blocks, runner, {d: references(d) for d in deliveries})
        failures = _failures([KeptRows(b.runs, pl.DataFrame(), b.failing) for b in blocks])
        return {
            d: Measured(self._judge, totals[d], wholes[d], partial(failures, d), broken[d])
            for d in deliveries
        }

    def _wholes(
        self, blocks: list[KeptRows], runner: Runner | None, references: Mapping[int, References]
    ) -> dict[int, dict[Hashable, Any]]:
        found: dict[int, dict[Hashable, Any]] = {delivery: {} for delivery in references}
        if not self._needs.wholes:
            return found
        runner = runner or LocalRunner(blocks, self.no_rows(), self._needs.now)
        batches: dict[tuple[Hashable, tuple[Reference, ...]], list[int]] = defaultdict(list)
        for key, whole in self._needs.wholes.items():
            for delivery, offered in references.items():
                try:
                    wants = whole.wants(offered)
                except Unmeasurable as problem:
                    found[delivery][key] = problem
                    continue
                for alias, columns in wants.items():
                    offered[alias].expect(columns)
                batches[key, tuple(offered[alias] for alias in wants)].append(delivery)
        for (key, _), batch in batches.items():
            compute = self._needs.wholes[key].compute
            for delivery, value in _apart(compute, runner, batch, references[batch[0]]).items():
                found[delivery][key] = value
        return found

    def no_rows(self) -> KeptRows:
        needs = self._needs
        schema = polars_schema({name: needs.columns.get(name, "boolean") for name in needs.kept})
        block = pl.DataFrame(schema=schema | {DELIVERY: pl.Int64(), ROW: pl.Int64()})
        return KeptRows.of(block, list(needs.kept), [])


def _nulls_of(series: pl.Series) -> pl.Expr:
    """NULL in the same rows, and next to nothing in size."""
    present = pl.lit(series.is_not_null() if series.has_nulls() else True)
    return pl.when(present).then(True).alias(series.name)


def _apart(
    compute: Callable[[Runner, Sequence[int], References], Mapping[int, Any]],
    runner: Runner,
    deliveries: Sequence[int],
    references: References,
) -> Mapping[int, Any]:
    """Measures deliveries together; on trouble, alone, so that none fails for its neighbour."""
    try:
        return compute(runner, deliveries, references)
    except Unmeasurable as problem:
        if len(deliveries) == 1:
            return {deliveries[0]: problem}
    return {d: _apart(compute, runner, [d], references)[d] for d in deliveries}


def _failures(blocks: list[KeptRows]) -> Callable[[int, str], pl.Series]:
    @cache
    def of_test(test: str) -> dict[int, pl.DataFrame]:
        parts = [block.failures(test) for block in blocks if test in block.failing]
        return by_delivery(pl.concat(parts)) if parts else {}

    def of_delivery(delivery: int, test: str) -> pl.Series:
        rows = of_test(test).get(delivery)
        return Rows().numbers() if rows is None else rows[ROW]

    return of_delivery
