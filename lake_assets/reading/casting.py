"""Typing one chunk under a plan, and checking the plan while doing so."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from lake_assets.config.reading import ReadSettings
from lake_assets.errors import DataError
from lake_assets.reading import flags as f
from lake_assets.reading import moments, nested, numbers
from lake_assets.reading.chunk import BOOKKEEPING, Chunk
from lake_assets.reading.convert import convert
from lake_assets.reading.evidence import Profile, survey
from lake_assets.reading.plan import Cast, Plan, Rules
from lake_assets.reading.quoting import shown
from lake_assets.schema import types
from lake_assets.schema.dtypes import to_polars
from lake_assets.schema.names import DELIVERY, LINE, PROBLEM

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)


def profile_of(chunk: Chunk, rules: Rules) -> dict[int, Profile]:
    """The evidence of every column, for each delivery in the chunk."""
    if rules.needed:
        hidden = (pl.lit(None).alias(name) for name in chunk.names if rules.skips(name))
        chunk = replace(chunk, frame=chunk.frame.with_columns(hidden))
    cast = {name for name, kind in rules.expectation.declared.items() if kind != "string"}
    return survey(chunk, chunk.names, cast, rules.settings)


class Typing:
    """Plain values are cast at once, which proves that they fit. Only the rest are studied."""

    def __init__(self, chunk: Chunk, plans: Mapping[str, Plan], rules: Rules) -> None:
        self._chunk, self._plans, self._rules = chunk, plans, rules
        frame = chunk.frame
        self._raw = {series.name: series for series in frame if series.name not in BOOKKEEPING}
        quick = [
            cast.alias(name)
            for name, series in self._raw.items()
            if name in plans and series.dtype == pl.String
            if (cast := _plain(series, plans[name], rules.settings)) is not None
        ]
        read = pl.DataFrame([self._raw[cast.meta.output_name()] for cast in quick])
        plain = read.lazy().select(quick).collect(engine="in-memory")
        self._plain = {series.name: series for series in plain}

    def _is_all_plain(self, name: str) -> bool:
        plain = self._plain.get(name)
        return plain is not None and plain.null_count() == self._raw[name].null_count()

    def _is_proof(self, name: str) -> bool:
        """A cast proves nothing where the format says that the digits are text."""
        return name not in self._chunk.strings or self._plans[name].column.type in (
            "string",
            "date",
            "timestamp",
        )

    def surprises(self) -> Profile:
        """The evidence of the values that the quick casts did not vouch for."""
        unproven = []
        for name, series in self._raw.items():
            plan = self._plans.get(name)
            if plan and (plan.settled or series.null_count() == len(series)):
                continue
            if name in self._plain and self._is_proof(name):
                if self._is_all_plain(name):
                    continue
                series = series.set(self._plain[name].is_not_null(), None)
            unproven.append(series)
        if not unproven:
            return {}
        frame = self._chunk.frame.select(DELIVERY, LINE).hstack(unproven)
        profiles = profile_of(replace(self._chunk, frame=frame), self._rules)
        return next(iter(profiles.values()), {})

    def block(self) -> pl.DataFrame:
        frame = self._chunk.frame
        columns, problems = [], []
        for name, plan in self._plans.items():
            raw = self._raw.get(name)
            if raw is None or raw.null_count() == len(raw):
                columns.append(pl.Series(name, dtype=to_polars(plan.cast.type)).clear(frame.height))
                continue
            if self._rules.skips(name):
                columns.append(raw)
                continue
            typed, failed = self._typed(raw, plan.cast)
            columns.append(typed.alias(name))
            if failed is not None and failed.null_count() < len(failed):
                cell = shown(pl.lit(failed), self._rules.expectation.secretive)
                start, end = pl.lit(f": column {name} has "), f", which is not {plan.cast.type}"
                problems.append(pl.concat_str(pl.lit("line "), LINE, start, cell, pl.lit(end)))
        kept = pl.DataFrame([frame[name] for name in BOOKKEEPING if name in frame.columns])
        if problems:
            joined = pl.concat_str(PROBLEM, *problems, separator="; ", ignore_nulls=True)
            kept = kept.with_columns(pl.when(joined != "").then(joined).alias(PROBLEM))
        return pl.DataFrame([*columns, *kept])

    def _typed(self, raw: pl.Series, cast: Cast) -> tuple[pl.Series, pl.Series | None]:
        """The column, and the text of the cells that would not cast."""
        settings, plain = self._rules.settings, self._plain.get(raw.name)
        if raw.dtype != pl.String:
            try:
                return convert(raw, cast.type), None
            except DataError:
                raw, cast, settings = convert(raw, "string"), Cast(cast.type), ReadSettings()
        if cast.type == "string":
            return raw, None
        if plain is not None and self._is_all_plain(raw.name):
            return plain, None
        rest = raw if plain is None else raw.set(plain.is_not_null(), None)
        if cast.type == "binary":
            return rest.cast(pl.Binary), None
        distinct = rest.drop_nulls().unique()
        values = _parse(distinct.str.strip_chars(), cast, settings)
        places = pl.int_range(len(distinct), dtype=pl.UInt32, eager=True)
        typed = values.gather(rest.replace_strict(distinct, places, return_dtype=pl.UInt32))
        failed = rest.set(typed.is_not_null() | (rest.str.strip_chars() == ""), None)
        return (typed if plain is None else plain.fill_null(typed)), failed


def _plain(series: pl.Series, plan: Plan, settings: ReadSettings) -> pl.Expr | None:
    """The column's plainly written values, typed; NULL for the others."""
    text, kind = pl.col(series.name), plan.column.type
    if plan.settled or plan.column.blank:
        return None
    if plan.cast.type not in (kind, "string"):
        kind = plan.cast.type
    if plan.column.digits:
        return pl.when(text.str.contains("^[0-9]+$")).then(True)
    if types.is_numeric(kind):
        return numbers.parse_plain(series, kind, plan.cast.mark, bool(plan.flags & f.LONG))
    if kind not in ("date", "timestamp", "boolean"):
        return None
    example = str(series.first(ignore_nulls=True))
    is_ordered = (
        plan.flags & (f.DAY_FIRST | f.MONTH_FIRST)
        or moments.stated_day_first(settings.date_format) is not None
    )
    if kind == "timestamp" and is_ordered and plan.cast.type == kind:
        ordered = moments.parse_ordered(text, example, plan.cast.day_first, settings.timezone)
        if ordered is not None:
            return ordered
    if kind == "boolean":
        style = str.upper if example.isupper() else str.title if example.istitle() else str.lower
        is_true = text == style("true")
        return pl.when(is_true | (text == style("false"))).then(is_true)
    return moments.parse_plain(text, kind, example, settings)


def _parse(text: pl.Series, cast: Cast, settings: ReadSettings) -> pl.Series:
    if types.is_numeric(cast.type):
        return numbers.parse(text, cast.type, cast.mark)
    if cast.type == "boolean":
        return text.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
    if types.is_nested(cast.type):
        return nested.parse(text, cast.type)
    return moments.parse(text, cast.type, cast.day_first, settings)
