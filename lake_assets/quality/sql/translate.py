"""A Spark query to the DuckDB query that gives the same answer."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any

from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.schema import MappingSchema

from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.sql import dates, number_format, regexes, size_limits
from lake_assets.quality.sql.coercion import (
    as_date,
    as_number,
    as_text,
    as_timestamp,
    call,
    cast,
    comparable,
    family,
    parse_time,
    typed,
    unify,
)
from lake_assets.quality.sql.quoting import quote_name
from lake_assets.quality.sql.statements import parse_query

TABLE_PREFIX = "#"
"""Starts the name of every table and CTE, so that no name can reach one of DuckDB's own views."""

# Spark functions that SQLGlot has no node for. Any other such name is refused.
_AS_MACROS = ("pmod", "bround", "log1p", "isnull", "isnotnull", "weekday", "make_date", "btrim")
_AGGREGATE_MACROS = ("every", "mean", "std")
_CLOCKS = (exp.CurrentTimestamp, exp.Localtimestamp)

_TEXT_FIRST = (
    *(exp.Length, exp.Upper, exp.Lower, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Pad),
    *(exp.Like, exp.ILike, exp.StrPosition, exp.Replace, exp.StartsWith, exp.EndsWith),
    *(exp.Contains, exp.Initcap, exp.MD5, exp.SHA, exp.SHA2, exp.SplitPart, exp.Translate),
    *(exp.SubstringIndex, exp.Repeat, exp.Reverse),
)
_NUMBERS_ONLY = (
    *(exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs, exp.Round, exp.Ceil, exp.Floor),
    *(exp.Sum, exp.Avg, exp.Stddev, exp.StddevPop, exp.StddevSamp, exp.Variance, exp.VariancePop),
    *(exp.Sqrt, exp.Ln, exp.Log, exp.Exp, exp.Pow, exp.Sign, exp.Quantile, exp.Median, exp.IsNan),
)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_DATE_FIRST = (exp.AddMonths, exp.LastDay, exp.NextDay, exp.DateTrunc, exp.TsOrDsAdd)
_TIME_FIRST = (exp.Hour, exp.Minute, exp.Second, exp.TimestampTrunc)


def _convert(node: Any, conversion: Callable[[Any], Any], *keys: str) -> None:
    for key in keys:
        value = node.args.get(key)
        if isinstance(value, list):
            node.set(key, [conversion(item) for item in value])
        elif value is not None and not isinstance(value, exp.Distinct):
            node.set(key, conversion(value))


def _add_casts(node: Any) -> None:
    if isinstance(node, _TEXT_FIRST):
        _convert(node, as_text, "this")
    elif isinstance(node, _NUMBERS_ONLY):
        if any(family(child) == "text" for child in node.iter_expressions()):
            typed(node, "boolean" if isinstance(node, exp.IsNan) else "double")
        _convert(node, as_number, "this", "expression")
    elif isinstance(node, _COMPARISONS):
        left, right = node.this, node.expression
        node.set("this", comparable(left, right))
        node.set("expression", comparable(right, left))
    elif isinstance(node, _DATE_FIRST):
        _convert(node, as_date, "this")
    elif isinstance(node, _TIME_FIRST):
        _convert(node, as_timestamp, "this")
    elif isinstance(node, exp.Concat | exp.DPipe | exp.ConcatWs):
        _convert(node, as_text, "this", "expression", "expressions")
    elif isinstance(node, exp.In):
        unify([node.this, *node.expressions])
    elif isinstance(node, exp.Coalesce | exp.Case | exp.If) and unify(_alternatives(node)):
        typed(node, "text")


def _alternatives(node: Any) -> list[Any]:
    if isinstance(node, exp.Coalesce):
        return [node.this, *node.expressions]
    branches = [branch.args["true"] for branch in node.args.get("ifs") or [node]]
    otherwise = node.args.get("default") or node.args.get("false")
    return [*branches, otherwise] if otherwise else branches


def _between(node: Any) -> Any:
    value, low, high = node.this, node.args["low"], node.args["high"]
    if len({family(part) == "text" for part in (value, low, high)}) == 1:
        return node
    return exp.paren(
        exp.and_(
            comparable(value.copy(), low) >= comparable(low, value),
            comparable(value.copy(), high) <= comparable(high, value),
        )
    )


def _add_or_subtract(node: Any) -> Any:
    if isinstance(node.expression, exp.Interval):
        if family(node.this) == "text":
            node.set("this", as_timestamp(node.this))
        whole_days = node.expression.text("unit").upper().startswith(("DAY", "WEEK", "MO", "YEAR"))
        if family(node.this) == "date" and whole_days:
            return typed(exp.Cast(this=node.copy(), to=exp.DataType.build("date")), "date")
        return typed(node, "timestamp") if family(node.this) else node
    if family(node.this) == "date":
        if family(node.expression) == "whole":
            node.set("expression", cast(node.expression, "int"))
        return typed(node, "date" if family(node.expression) == "whole" else "unknown")
    if "text" in (family(node.this), family(node.expression)):
        _convert(node, as_number, "this", "expression")
        return typed(node, "double")
    return node


def _like(node: Any) -> Any:
    escapes = not node.expression.is_string or "\\" in node.expression.name
    if not escapes or isinstance(node.parent, exp.Escape) or isinstance(node.expression, exp.Any):
        return node
    return exp.Escape(this=node.copy(), expression=exp.Literal.string("\\"))


def _trim(node: Any) -> Any:
    node.set("expression", node.expression or exp.Literal.string(" "))
    return node


def _round(node: Any) -> Any:
    if family(node.this) != "double" or node.this.is_number:
        return node
    return call("spark_round_double", node.this, node.args.get("decimals") or 0)


def _to_whole(node: Any) -> Any:
    if node.args.get("decimals"):
        raise Unmeasurable("ceil() and floor() take no scale here")
    return cast(typed(node.copy(), "double"), "bigint")


def _macro(name: str, *keys: str) -> Callable[[Any], Any]:
    return lambda node: call(f"spark_{name}", *(node.args.get(key) for key in ("this", *keys)))


def _anonymous(node: Any) -> Any:
    name = node.name.lower()
    if name in _AS_MACROS or name in _AGGREGATE_MACROS:
        kind = {"isnull": "boolean", "isnotnull": "boolean", "make_date": "date"}.get(name)
        arguments = [as_date(a) if name == "weekday" else a for a in node.expressions]
        return typed(call(f"spark_{name}", *arguments), kind or "unknown")
    if name in ("try_to_timestamp", "try_to_date") and len(node.expressions) == 1:
        return cast(node.expressions[0], name.removeprefix("try_to_"))
    if name in ("date_part", "datepart"):
        return dates.extract(node.expressions[0].name, node.expressions[1])
    if name == "format_number":
        return number_format.format_number(*node.expressions)
    if name == "forall":
        return typed(call("spark_all_true", call("list_transform", *node.expressions)), "boolean")
    hint = "; `md5` and `sha2` are" if name in ("hash", "xxhash64") else ""
    raise Unmeasurable(f"the SQL function `{name}` is not available{hint}")


def _refuse(node: Any) -> Any:
    raise Unmeasurable(f"the SQL function `{node.sql_name().lower()}` is not available")


def _exists(node: Any) -> Any:
    if not node.expression:
        return node
    return call("spark_any_true", call("list_transform", node.this, node.expression))


_REWRITES: dict[type, Callable[[Any], Any]] = {
    exp.Cast: lambda node: cast(node.this, node.to),
    exp.TryCast: lambda node: cast(node.this, node.to),
    exp.Between: _between,
    exp.Add: _add_or_subtract,
    exp.Sub: _add_or_subtract,
    exp.IntDiv: lambda node: typed(_macro("div", "expression")(node), "bigint"),
    exp.Mod: _macro("mod", "expression"),
    exp.Ln: _macro("ln"),
    exp.Log: _macro("log", "expression"),
    exp.Sqrt: _macro("sqrt"),
    exp.Round: _round,
    exp.Ceil: _to_whole,
    exp.Floor: _to_whole,
    exp.IsNan: _macro("isnan"),
    exp.Nanvl: _macro("nanvl", "expression"),
    exp.Quantile: lambda node: call(
        "quantile_cont", cast(node.this, "double"), node.args["quantile"]
    ),
    exp.ApproxQuantile: lambda node: call("quantile_disc", node.this, node.args["quantile"]),
    exp.Skewness: _macro("skewness"),
    exp.Kurtosis: lambda node: call("kurtosis_pop", node.this),
    exp.Like: _like,
    exp.ILike: _like,
    exp.Trim: _trim,
    exp.Repeat: size_limits.repeat,
    exp.Space: size_limits.to_length,
    exp.Pad: size_limits.to_length,
    exp.GenerateSeries: size_limits.sequence,
    exp.Substring: _macro("substring", "start", "length"),
    exp.Left: _macro("left", "expression"),
    exp.Right: _macro("right", "expression"),
    exp.SubstringIndex: lambda node: typed(
        _macro("substring_index", "delimiter", "count")(node), "text"
    ),
    exp.Replace: lambda node: call(
        "replace", node.this, node.expression, node.args.get("replacement") or ""
    ),
    exp.ArraySize: _macro("size"),
    exp.Exists: _exists,
    exp.RegexpLike: regexes.like,
    exp.RegexpReplace: regexes.replace,
    exp.RegexpExtract: regexes.extract,
    exp.RegexpExtractAll: lambda node: regexes.extract(node, "extract_all"),
    exp.RegexpSubstr: regexes.substring,
    exp.RegexpCount: regexes.count,
    exp.RegexpSplit: regexes.split,
    exp.TsOrDsToDate: dates.to_date,
    exp.TimeStrToTime: lambda node: as_timestamp(node.this),
    exp.StrToTime: lambda node: parse_time(node.this, node.args["format"]),
    exp.StrToUnix: lambda node: call("spark_seconds", parse_time(node.this, node.args["format"])),
    exp.TimeToStr: dates.format_time,
    exp.TsOrDsAdd: _macro("date_add", "expression"),
    exp.DayOfWeek: _macro("dayofweek"),
    exp.DateTrunc: dates.truncate,
    exp.TimestampTrunc: dates.truncate,
    exp.Extract: lambda node: dates.extract(node.name, node.expression),
    exp.DateDiff: dates.difference,
    exp.TimestampDiff: dates.difference,
    exp.AtTimeZone: dates.from_utc,
    exp.FromTimeZone: dates.to_utc,
    exp.Anonymous: _anonymous,
    exp.AnonymousAggFunc: _anonymous,
    **dict.fromkeys(
        (exp.CurrentUser, exp.CurrentSchema, exp.CurrentCatalog, exp.CurrentDatabase), _refuse
    ),
    exp.CurrentVersion: _refuse,
}


def _fix_clock(node: Any, now: datetime) -> Any:
    """Every block and rule of a run sees the same time."""
    if isinstance(node, exp.CurrentDate):
        return exp.cast(exp.Literal.string(now.date()), "date")
    if isinstance(node, _CLOCKS) or (
        isinstance(node, exp.Anonymous) and node.name.lower() == "now"
    ):
        return exp.cast(exp.Literal.string(now.replace(tzinfo=None)), "timestamp")
    return node


def _rewrite(tree: Any) -> None:
    # Children come after their parents in a walk, so in reverse each sees finished arguments.
    for node in reversed(list(tree.dfs())):
        if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
            raise Unmeasurable("a function's name cannot be qualified")
        _add_casts(node)
        if isinstance(node, exp.Paren):
            node.type = node.this.type
        if rewrite := _REWRITES.get(type(node)):
            place = (node.parent, node.arg_key, node.index)
            if (new := rewrite(node)) is not node:
                place[0].set(place[1], typed(new, new.type or node.type), place[2])


def to_duckdb(sql: str, tables: Mapping[str, Mapping[str, str]], now: datetime) -> str:
    """Returns the DuckDB query. `tables` gives each table's columns and their Glue types."""
    tree = parse_query(sql).transform(_fix_clock, now, copy=False)
    schema = MappingSchema(
        {
            quote_name(table): {
                quote_name(name): _spark_type(kind) for name, kind in columns.items()
            }
            for table, columns in tables.items()
        },
        dialect="spark",
    )
    try:
        tree = qualify(tree, dialect="spark", schema=schema, validate_qualify_columns=False)
        _rewrite(annotate_types(tree, schema=schema, dialect="spark"))
        for table in tree.find_all(exp.Table):
            if isinstance(table.this, exp.Identifier):
                name = ".".join(part.name for part in table.parts)
                table.set("this", exp.to_identifier(TABLE_PREFIX + name, quoted=True))
                table.set("db", None)
                table.set("catalog", None)
        for cte in tree.find_all(exp.CTE):
            cte.args["alias"].set("this", exp.to_identifier(TABLE_PREFIX + cte.alias, quoted=True))
        return tree.sql("duckdb", copy=False, comments=False, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        raise Unmeasurable(f"the SQL cannot run: {str(error).splitlines()[0]}") from None
    except (AttributeError, KeyError, IndexError, TypeError):  # SQLGlot lets some calls through
        raise Unmeasurable("the SQL gives a function arguments that it does not take") from None
    except RecursionError:
        raise Unmeasurable("the SQL is nested too deeply") from None


def _spark_type(kind: str) -> Any:
    try:
        return exp.DataType.build(kind, dialect="spark")
    except SqlglotError:
        return exp.DataType.build("unknown")
