"""How a rule type asks for measures, and reads them back for one delivery."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

import polars as pl

from lake_assets.quality.findings import Finding, Rows, Unmeasurable
from lake_assets.quality.ruleset import Clause
from lake_assets.quality.runner import Kept, Runner, quoted
from lake_assets.quality.sources import FileFacts, Names, Reference
from lake_assets.schema import types
from lake_assets.schema.names import DELIVERY, EXEMPT, ROW

T = TypeVar("T")
References = Mapping[str, Reference]
Wants = Mapping[str, Sequence[str]]
Derivation = Callable[[pl.DataFrame], pl.Series]
_TRAILER = re.compile(r"(?i)\b_*trailer_*\b")


@dataclass(slots=True)
class Facts:
    """All that is known about one delivery."""

    totals: Mapping[str, Sequence[Any]]
    """Each aggregate's value in each block."""
    wholes: Mapping[Hashable, Any]
    failing: Callable[[str], pl.Series]
    broken: Mapping[str, str]
    """Derived columns that could not be computed, and why."""
    history: Mapping[str, Sequence[float]]
    files: Sequence[FileFacts]
    list_files: Callable[[str], Sequence[FileFacts]]
    headers: Sequence[str]


Finder = Callable[[Facts], Finding]


@dataclass(frozen=True, slots=True)
class Whole:
    """A measure of whole deliveries, taken at once for all that share its references."""

    compute: Callable[[Runner, Sequence[int], References], Mapping[int, Any]]
    wants: Callable[[References], Wants]


class Shared:
    """Named expressions, among which equal ones are computed once."""

    def __init__(self, prefix: str) -> None:
        self.named: dict[str, pl.Expr] = {}
        self._prefix = prefix
        self._alike: dict[str, list[str]] = {}

    def name(self, expression: pl.Expr) -> str:
        alike = self._alike.setdefault(str(expression), [])
        for name in alike:
            if self.named[name].meta.eq(expression):
                return name
        alike.append(f"#{self._prefix}{len(self.named)}")
        self.named[alike[-1]] = expression
        return alike[-1]


@dataclass
class Needs:
    """The table, and everything that a ruleset asks of it."""

    columns: Mapping[str, str]
    aliases: Mapping[str, str]
    secret: frozenset[str]
    now: datetime
    read: set[str] = field(default_factory=set)
    nulls_read: set[str] = field(default_factory=set)
    """Columns of which it matters only where they are NULL."""
    derived: dict[Hashable, tuple[str, Derivation]] = field(default_factory=dict)
    """Columns that Polars cannot compute."""
    tests: Shared = field(default_factory=lambda: Shared("test"))
    totals: Shared = field(default_factory=lambda: Shared("total"))
    kept: dict[str, None] = field(default_factory=dict)
    wholes: dict[Hashable, Whole] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.names = Names(self.columns, self.aliases)


def column(name: str) -> pl.Expr:
    """`pl.col`, for a name that might look like a pattern."""
    literal = name != "*" and not (name.startswith("^") and name.endswith("$"))
    return pl.col(name) if literal else pl.col("^" + pl.escape_regex(name) + "$")


def _key(subject: str, statistic: str) -> str:
    is_whole_key = statistic.startswith(("Dataset.", "Column."))
    return statistic if is_whole_key else f"{subject}.{statistic}"


class Ask:
    """One clause's view of the table."""

    def __init__(self, clause: Clause, needs: Needs) -> None:
        self.clause, self.needs = clause, needs
        self.subject = self.series = "Dataset.*"
        """How its metric keys start: as the rule spells it, and as the history does."""
        self.qualifiers: dict[str, str] = {}
        """By statistic, what keeps its history apart from that of rules with the same key."""
        self.withheld: set[str] = set()
        """Statistics that would reveal values of a masked column."""
        self.guards: list[Callable[[Facts], None]] = []
        self._where = self.sql(clause.where, "boolean") if clause.where else None
        self.filter = pl.lit(True) if self._where is None else pl.col(self._where)
        self.scope = self.filter.fill_null(False) & ~pl.col(EXEMPT)
        self.rows = self.total(self.scope.sum())
        self.exempt = self.total(pl.col(EXEMPT).sum())

    def name(self, spelling: str) -> str:
        name = self.needs.names.need(spelling)
        self.needs.read.add(name)
        return name

    def columns(self, nulls_only: bool = False) -> list[str]:
        """Reads the parameters as columns, which the metric keys then name."""
        names = [self.needs.names.need(spelling) for spelling in self.clause.parameters]
        (self.needs.nulls_read if nulls_only else self.needs.read).update(names)
        self.about(self.clause.parameters, names)
        return names

    def about(self, spellings: Sequence[str], names: Sequence[str], entity: str = "") -> None:
        entity = entity or ("Column" if len(names) == 1 else "Multicolumn")
        self.subject, self.series = (f"{entity}.{','.join(n)}" for n in (spellings, names))

    def metric_key(self, statistic: str) -> str:
        return _key(self.subject, statistic)

    def history_key(self, statistic: str) -> str:
        where = self.clause.where and f"where {self.clause.where}"
        parts = (_key(self.series, statistic), self.qualifiers.get(statistic), where)
        return " ".join(" ".join(filter(None, parts)).split())

    def earlier(self, statistic: str, facts: Facts) -> Sequence[float]:
        if statistic in self.withheld:
            raise Unmeasurable(f"the {statistic} of a masked column has no history to compare with")
        return facts.history.get(self.history_key(statistic), ())

    def reveals(self, names: Iterable[str], *statistics: str) -> None:
        """Withholds the statistics if they come from a masked column, or from what may be one.

        In a file that was cut short, a row of data can pass for the trailer.
        """
        secret = self.needs.secret
        reads_trailer = any(map(_TRAILER.search, self.clause.parameters))
        if not secret.isdisjoint(names) or (secret and reads_trailer):
            self.withheld.update(statistics)

    def typed(self, name: str, fits: bool, wanted: str, blank: pl.DataType) -> pl.Expr:
        """The column. One of the wrong type fails the rule, unless it holds no value at all."""
        if fits:
            return column(name)
        filled = self.total(column(name).count())

        def guard(facts: Facts) -> None:
            if filled(facts):
                raise Unmeasurable(f"`{name}` is {self.needs.columns[name]}, not {wanted}")

        self.guards.append(guard)
        return pl.when(pl.col(EXEMPT)).then(pl.lit(None, blank))

    def number(self, name: str) -> pl.Expr:
        return self.typed(name, types.is_numeric(self.needs.columns[name]), "numeric", pl.Float64())

    def derive(self, key: Hashable, make: Callable[[], Derivation]) -> str:
        """The name of a column that is computed outside Polars' expressions."""
        derived = self.needs.derived
        if key not in derived:
            derived[key] = (f"#derived{len(derived)}", make())
        name = derived[key][0]

        def guard(facts: Facts) -> None:
            if name in facts.broken:
                raise Unmeasurable(facts.broken[name])

        self.guards.append(guard)
        return name

    def sql(self, expression: str, wanted: str | None = None) -> str:
        """The name of a column that holds a Spark SQL expression's value."""

        def make() -> Derivation:
            from lake_assets.quality.sql.expression import RowExpression

            needs = self.needs
            compiled = RowExpression(expression, needs.columns, needs.aliases, needs.now, wanted)
            needs.read.update(compiled.columns)
            return compiled.evaluate

        return self.derive(("sql", expression, wanted), make)

    def cast(self, name: str, sql_type: str) -> pl.Expr:
        """The column as Spark would cast it."""
        return pl.col(self.sql(f"cast({quoted(name)} as {sql_type})"))

    def in_scope(self, values: pl.Expr) -> pl.Expr:
        return values.filter(self.scope)

    def parts(self, aggregate: pl.Expr) -> Callable[[Facts], Sequence[Any]]:
        """An aggregate's value in each block."""
        name = self.needs.totals.name(aggregate)
        return lambda facts: facts.totals.get(name, ())

    def total(self, aggregate: pl.Expr) -> Callable[[Facts], int]:
        parts = self.parts(aggregate)
        return lambda facts: sum(parts(facts))

    def count(self, test: pl.Expr) -> Callable[[Facts], int]:
        """The rows in scope for which `test` is true."""
        return self.total((self.scope & test).sum())

    def failing(self, passes: pl.Expr) -> Callable[[Facts], Rows]:
        """The rows in scope for which `passes` is false or NULL."""
        name = self.needs.tests.name(self.scope & ~passes.fill_null(False))
        count = self.total(pl.col(name).sum())
        return lambda facts: Rows(count(facts), lambda: facts.failing(name))

    def keep(self, names: Iterable[str]) -> None:
        names = [*names, self._where] if self._where else list(names)
        self.needs.kept.update(dict.fromkeys(names))
        self.needs.read.update(name for name in names if name in self.needs.columns)

    def kept(
        self, names: Sequence[str], deliveries: Sequence[int], numbered: bool = True, **more: Any
    ) -> Kept:
        """The rows in scope: `_delivery`, `_row`, and the named columns as `c0`, `c1`..."""
        columns = {DELIVERY: DELIVERY} | {f"c{i}": name for i, name in enumerate(names)}
        return Kept(columns | ({ROW: ROW} if numbered else {}), deliveries, self._where, **more)

    def whole(
        self,
        key: Hashable,
        compute: Callable[[Runner, Sequence[int], References], Mapping[int, T]],
        wants: Callable[[References], Wants] = lambda references: {},
    ) -> Callable[[Facts], T]:
        """A measure of whole deliveries. `wants` names the reference columns that it reads."""
        key = (key, self._where)
        self.needs.wholes.setdefault(key, Whole(compute, wants))

        def read(facts: Facts) -> T:
            if isinstance(value := facts.wholes[key], Unmeasurable):
                raise Unmeasurable(*value.args)
            return value

        return read
