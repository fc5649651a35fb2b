"""Rules that compare the table with another."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

import polars as pl

from lake_assets.quality.aggregates import Total, partial_sum, total_of
from lake_assets.quality.asking import Ask, Facts, Finder, References, Wants, column
from lake_assets.quality.conditions import divide
from lake_assets.quality.findings import Finding, Rows, Unmeasurable, measured, share
from lake_assets.quality.registry import rule_type
from lake_assets.quality.rules.keys import complete_rows, repeats, rows_by_delivery
from lake_assets.quality.runner import Runner
from lake_assets.quality.sources import Names, Reference
from lake_assets.schema import types
from lake_assets.schema.names import DELIVERY, ROW

T = TypeVar("T")
_AGGREGATE = re.compile(r"\s*(sum|avg)\s*\(\s*(.+?)\s*\)\s*", re.IGNORECASE)
_DOUBLE_DIGITS = 15


@lru_cache(maxsize=256)
def _names(names: tuple[str, ...]) -> Names:
    return Names(names)


def _against(
    ask: Ask,
    key: tuple[str, ...],
    alias: str,
    spellings: Sequence[str],
    compute: Callable[[Runner, Sequence[int], Reference, list[str]], Mapping[int, T]],
) -> Callable[[Facts], T]:
    """A measure that is given one reference, and the true names of the columns that it reads."""

    def wants(references: References) -> Wants:
        found = _names(tuple(references)).need(alias, "reference")
        columns = _names(tuple(references[found].columns))
        return {found: [columns.need(name, place=f" in `{alias}`") for name in spellings]}

    def run(runner: Runner, deliveries: Sequence[int], references: References) -> Mapping[int, T]:
        [(found, columns)] = wants(references).items()
        return compute(runner, deliveries, references[found], list(columns))

    return ask.whole((*key, alias, *spellings), run, wants)


def _same_for_all(
    measure: Callable[[Reference, list[str]], T],
) -> Callable[[Runner, Sequence[int], Reference, list[str]], Mapping[int, T]]:
    return lambda _, deliveries, other, names: dict.fromkeys(deliveries, measure(other, names))


@rule_type('RowCountMatch "reference" = 1', history=True)
def row_count_match(ask: Ask) -> Finder:
    [alias] = ask.clause.parameters
    ask.about([alias], [alias], "Dataset")
    ours = ask.total(pl.len())
    theirs = _against(ask, ("rows",), alias, (), _same_for_all(lambda r, _: r.frame().height))
    return lambda facts: measured("RowCountMatch", divide(ours(facts), theirs(facts)))


@rule_type('SchemaMatch "reference" = 1', history=True)
def schema_match(ask: Ask) -> Finder:
    [alias], ours = ask.clause.parameters, ask.needs.columns
    ask.about([alias], [alias], "Dataset")
    ask.needs.read.update(ours)
    columns = _against(ask, ("schema",), alias, (), _same_for_all(lambda r, _: r.columns))

    def find(facts: Facts) -> Finding:
        theirs = columns(facts)
        if len(theirs) != len(ours):
            problem = f"there are {len(ours)} columns, and `{alias}` has {len(theirs)}"
            return measured("SchemaMatch", 0.0, problem=problem)
        alike = sum(ours.get(ask.needs.names.find(n) or "") == kind for n, kind in theirs.items())
        return measured("SchemaMatch", share(alike, len(ours)))

    return find


def _numbered(reference: Reference, names: Sequence[str]) -> pl.DataFrame:
    frame = reference.frame(names)
    return pl.DataFrame([frame.get_column(name).alias(f"c{i}") for i, name in enumerate(names)])


def _without_partner(
    ask: Ask, statistic: str, alias: str, ours: list[str], theirs: list[str], keys: int
) -> Finder:
    """A partner is equal in the first `keys` columns, and equal or alike NULL in the others."""
    ask.keep(ours)
    equal = " and ".join(f"a.c{i} {'=' if i < keys else '<=>'} b.c{i}" for i in range(len(ours)))
    sql = f"select a.{DELIVERY}, a.{ROW} from ours a left anti join theirs b on {equal}"

    def compute(
        runner: Runner, deliveries: Sequence[int], reference: Reference, names: list[str]
    ) -> dict[int, Rows]:
        hashed = reference.encoders
        encoders = {f"c{i}": hashed[name] for i, name in enumerate(names) if name in hashed}
        kept = ask.kept(ours, deliveries, encoders=encoders)
        found = runner.query(sql, {"ours": kept, "theirs": _numbered(reference, names)})
        return rows_by_delivery(found, deliveries)

    lonely = _against(ask, (sql, *ours), alias, theirs, compute)
    ask.qualifiers[statistic] = ",".join(ours)

    def find(facts: Facts) -> Finding:
        rows, failing = ask.rows(facts), lonely(facts)
        return measured(statistic, share(rows - failing.count, rows), failing=failing, scope=rows)

    return find


def _listed(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


@rule_type('ReferentialIntegrity "zip" "reference.zip" = 1', parameters=(2, 2), history=True)
def referential_integrity(ask: Ask) -> Finder:
    ours = [ask.name(name) for name in _listed(ask.clause.parameters[0])]
    target = re.fullmatch(r"(.+)\.(?:\{(.+)\}|([^.{}]+))", ask.clause.parameters[1].strip())
    if not target:
        raise Unmeasurable('name the reference as "alias.column" or "alias.{a,b}"')
    alias, theirs = target[1], _listed(target[2] or target[3])
    if len(ours) != len(theirs):
        raise Unmeasurable(f"{len(ours)} column(s) cannot be compared with {len(theirs)}")
    ask.about([alias], [alias])
    return _without_partner(ask, "ReferentialIntegrity", alias, ours, theirs, len(ours))


def _mappings(ask: Ask, text: str) -> list[tuple[str, str]]:
    pairs = (item.partition("->") for item in _listed(text))
    return [(ask.name(ours.strip()), (theirs or ours).strip()) for ours, _, theirs in pairs]


@rule_type('DatasetMatch "reference" "id" >= 0.9', parameters=(2, 3), history=True)
def dataset_match(ask: Ask) -> Finder:
    alias, key_text, *compared = ask.clause.parameters
    ask.about([alias], [alias], "Dataset")
    keys = _mappings(ask, key_text)
    our_key, their_key = [ours for ours, _ in keys], [theirs for _, theirs in keys]
    others = [(name, name) for name in ask.needs.columns if name not in our_key]
    pairs = keys + (_mappings(ask, compared[0]) if compared else others)
    ours, theirs = [ours for ours, _ in pairs], [theirs for _, theirs in pairs]
    matched = _without_partner(ask, "DatasetMatch", alias, ours, theirs, len(keys))
    repeated, incomplete = repeats(ask, our_key), ask.count(~complete_rows(our_key))
    listed = [f"c{index}" for index in range(len(keys))]
    sql = f"""select 1 as bad from theirs group by {", ".join(listed)}
        having count(*) > 1 or {" or ".join(f"{name} is null" for name in listed)} limit 1"""

    def check_key(
        runner: Runner, deliveries: Sequence[int], reference: Reference, names: list[str]
    ) -> dict[int, int]:
        found = runner.query(sql, {"theirs": _numbered(reference, names)})
        return dict.fromkeys(deliveries, found.height)

    their_faults = _against(ask, ("key",), alias, their_key, check_key)

    def find(facts: Facts) -> Finding:
        if repeated(facts).count or incomplete(facts):
            raise Unmeasurable("the key is repeated or NULL in the data")
        if their_faults(facts):
            raise Unmeasurable(f"the key is repeated or NULL in `{alias}`")
        return matched(facts)

    return find


def _reference_total(reference: Reference, names: list[str]) -> Total:
    [name] = names
    frame, kind = reference.frame(names), reference.columns[name]
    if not frame.get_column(name).count():
        return Total.of([], kind)
    if not types.is_numeric(kind):
        raise Unmeasurable(f"`{name}` of the reference is {kind}, not numeric")
    return Total.of([frame.select(partial_sum(column(name), kind)).item()], kind)


def _aggregate(ask: Ask, text: str) -> tuple[str, Callable[[Facts], float | None]]:
    """The column that `sum(a)` or `avg(ref.a)` names, and its value."""
    if not (call := _AGGREGATE.fullmatch(text)):
        raise Unmeasurable(f"`{text}` is not sum(column) or avg(column)")
    alias, _, spelling = call[2].replace("`", "").replace('"', "").rpartition(".")
    if alias in ("", "primary"):
        ask.reveals([ask.name(spelling)], "AggregateMatch")
        total = total_of(ask, ask.name(spelling))
    else:
        ask.reveals((), "AggregateMatch")
        total = _against(ask, ("total",), alias, [spelling], _same_for_all(_reference_total))

    def value(facts: Facts) -> float | None:
        exact = total(facts).sum if call[1].lower() == "sum" else total(facts).mean
        # Control totals are decimal, so the last bits of a sum of doubles must not decide.
        return None if exact is None else float(f"{exact:.{_DOUBLE_DIGITS}g}")

    return spelling, value


@rule_type('AggregateMatch "sum(amount)" "sum(reference.amount)" = 1', parameters=(2, 2))
def aggregate_match(ask: Ask) -> Finder:
    (left, first), (right, second) = (_aggregate(ask, text) for text in ask.clause.parameters)
    names = list(dict.fromkeys((left, right)))
    ask.about(names, names, "Column")
    ask.qualifiers["AggregateMatch"] = " ".join(ask.clause.parameters)

    def find(facts: Facts) -> Finding:
        dividend, divisor = first(facts), second(facts)
        if divisor is None:
            raise Unmeasurable(f"{ask.clause.parameters[1]} has no values")
        if dividend is None:
            return Finding(None)
        return measured("AggregateMatch", dividend / divisor if divisor else float(not dividend))

    return find
