"""Spark's regex functions: DuckDB's own where RE2 means the same, else Python's."""

import re
from collections.abc import Callable
from typing import Any

import polars as pl
from sqlglot import exp

from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.java_regex import (
    RegexEngine,
    Use,
    compiled,
    found_in,
    java_pattern,
    over_distinct,
)
from lake_assets.quality.sql.coercion import as_text, call, call_python, typed
from lake_assets.quality.sql.number_format import formatted

_REPLACEMENT_PART = re.compile(r"\\(.)|\$(\d)", re.DOTALL)


def _replacement(java: str, group: str) -> str:
    """Java writes a group as `$1`, and a backslash before a character to be taken as it is."""
    return _REPLACEMENT_PART.sub(
        lambda part: group.format(part[2]) if part[2] else part[1].replace("\\", "\\\\"), java
    )


def _re2(pattern: Any, use: Use) -> str | None:
    found = java_pattern(pattern.name, use) if pattern.is_string else None
    return found.text if found and found.engine is RegexEngine.RE2 else None


def _in_python(name: str, node: Any, argument: Any = "") -> Any:
    argument = argument if isinstance(argument, str) else as_text(argument)
    return call_python(f"java_{name}", as_text(node.this), as_text(node.expression), argument)


def like(node: Any) -> Any:
    pattern = _re2(node.expression, "search")
    if pattern is None:
        return _in_python("like", node)
    return call("regexp_matches", as_text(node.this), pattern)


def replace(node: Any) -> Any:
    pattern, replacement = _re2(node.expression, "pieces"), node.args["replacement"]
    if pattern is None or not replacement.is_string:
        return _in_python("replace", node, replacement)
    text = _replacement(replacement.name, "\\{}")
    return call("regexp_replace", as_text(node.this), pattern, text, "g")


def extract(node: Any, name: str = "extract") -> Any:
    pattern, group = _re2(node.expression, "pieces"), node.args.get("group")
    if pattern is None:
        return _in_python(name, node, group or "1")
    return call(f"regexp_{name}", as_text(node.this), pattern, group or 1)


def substring(node: Any) -> Any:
    node.set("group", typed(exp.Literal.number(0), "int"))
    return typed(call("nullif", extract(node), ""), "text")


def count(node: Any) -> Any:
    node.set("group", typed(exp.Literal.number(0), "int"))
    return typed(call("len", extract(node, "extract_all")), "int")


def split(node: Any) -> Any:
    pattern, limit = _re2(node.expression, "pieces"), node.args.get("limit")
    if pattern is None or limit:
        return _in_python("split", node, limit or "0")
    return call("string_split_regex", as_text(node.this), pattern)


def _like(values: pl.Series, pattern: str, _: str) -> pl.Series:
    return found_in(values, java_pattern(pattern, "search"))


def _matcher(pattern: str) -> Any:
    return compiled(java_pattern(pattern, "pieces").text)


def _replace(values: pl.Series, pattern: str, replacement: str) -> pl.Series:
    matcher, text = _matcher(pattern), _replacement(replacement, "\\g<{}>")
    return over_distinct(values, lambda v, **limit: matcher.sub(text, v, **limit), pl.String())


def _extract_all(values: pl.Series, pattern: str, group: str) -> pl.Series:
    matcher = _matcher(pattern)
    if int(group) > matcher.groups:
        raise Unmeasurable("the regular expression has no such group")

    def every(value: str, timeout: float) -> list[str]:
        return [found[int(group)] or "" for found in matcher.finditer(value, timeout=timeout)]

    return over_distinct(values, every, pl.List(pl.String))


def _extract(values: pl.Series, pattern: str, group: str) -> pl.Series:
    first = _extract_all(values, pattern, group).list.first().fill_null("")
    return first.zip_with(values.is_not_null(), values)


def _split(values: pl.Series, pattern: str, limit: str) -> pl.Series:
    matcher, cuts = _matcher(pattern), int(limit) - 1

    def pieces(value: str, timeout: float) -> list[str]:
        parts = matcher.split(value, max(cuts, 0), timeout=timeout) if cuts else [value]
        return parts[:: matcher.groups + 1]

    return over_distinct(values, pieces, pl.List(pl.String))


def _over_arrow(function: Callable[[pl.Series, str, str], pl.Series]) -> Callable[..., Any]:
    def apply(values: Any, patterns: Any, arguments: Any) -> Any:
        given = {"value": values, "pattern": patterns, "argument": arguments}
        runs = pl.DataFrame({name: pl.Series(array) for name, array in given.items()})
        runs = runs.with_columns(run=pl.struct("pattern", "argument").rle_id())
        answers = [
            function(run["value"], run["pattern"][0], run["argument"][0])
            for run in runs.partition_by("run")
        ]
        return pl.concat(answers or [function(runs["value"], "", "0")]).to_arrow()

    return apply


PYTHON_FUNCTIONS = {
    "java_like": (_over_arrow(_like), "BOOLEAN"),
    "java_replace": (_over_arrow(_replace), "VARCHAR"),
    "java_extract": (_over_arrow(_extract), "VARCHAR"),
    "java_extract_all": (_over_arrow(_extract_all), "VARCHAR[]"),
    "java_split": (_over_arrow(_split), "VARCHAR[]"),
    "java_format_number": (_over_arrow(formatted), "VARCHAR"),
}
"""Each takes the text, the pattern and one more string."""
