"""Spark's casts, those that are written and those that it adds by itself."""

import re
from typing import Any

from sqlglot import exp

from lake_assets.quality.errors import Unmeasurable

Type = exp.DataType.Type
_FAMILIES: dict[str, Any] = {
    "text": exp.DataType.TEXT_TYPES,
    "whole": exp.DataType.INTEGER_TYPES,
    "double": {Type.DOUBLE, Type.FLOAT},
    "decimal": {Type.DECIMAL},
    "boolean": {Type.BOOLEAN},
    "date": {Type.DATE},
    "timestamp": exp.DataType.TEMPORAL_TYPES,
}
NUMBERS = ("whole", "double", "decimal")
_LAYOUT_FIELDS = {
    "%Y": r"\d{4}",
    "%f": r"\d{1,9}",
    "%j": r"\d{3}",
    "%z": r"(Z|[+-]\d\d(:?\d\d)?)",
    **dict.fromkeys(("%y", "%m", "%d", "%H", "%I", "%M", "%S"), r"\d\d"),
    **dict.fromkeys(("%-m", "%-d", "%-H", "%-I", "%-M", "%-S"), r"\d\d?"),
}


def _family_of(kind: Any) -> str | None:
    return next((name for name, kinds in _FAMILIES.items() if kind and kind.this in kinds), None)


def family(node: Any) -> str | None:
    """The broad type of an expression; None when it is nested or unknown."""
    return _family_of(node.type)


def call(name: str, *arguments: Any) -> Any:
    """Returns a call of a DuckDB function. Arguments that are None are left out."""
    given = [exp.convert(argument) for argument in arguments if argument is not None]
    return exp.Anonymous(this=name, expressions=given)


def call_python(name: str, *arguments: Any) -> Any:
    """A call to a function of ours, which is also told whose limits it runs under."""
    return call(name, *arguments, call("getvariable", "attempt"))


def typed(node: Any, kind: Any) -> Any:
    """Sets a node's type, and returns the node."""
    node.type = exp.DataType.build(kind) if isinstance(kind, str) else kind
    return node


def _try_cast(node: Any, kind: Any) -> Any:
    return exp.TryCast(this=node, to=exp.DataType.build(kind, dialect="duckdb"))


def cast(node: Any, kind: Any) -> Any:
    """Returns Spark's cast: NULL on failure, and a fraction is cut to a whole number."""
    kind = exp.DataType.build(kind)
    source, target = family(node), _family_of(kind)
    if target == "decimal" and not kind.expressions:
        kind = exp.DataType.build("decimal(10, 0)")
    if target == "timestamp":
        kind = exp.DataType.build("timestamp")
    if target is None:
        return typed(exp.TryCast(this=node, to=kind), kind)
    if target == "text":
        text = call("spark_double_to_text", node) if source == "double" else _try_cast(node, "text")
        return node if source == "text" else typed(text, "text")
    if source in ("text", None):
        reader = "number" if target == "decimal" else target
        node = call(f"spark_text_to_{reader}", node if source else _try_cast(node, "text"))
    elif source == "timestamp" and target in NUMBERS:
        node = call("spark_seconds" if target == "whole" else "epoch", node)
    elif source in NUMBERS and target == "timestamp":
        node = call("spark_from_seconds", _try_cast(node, "double"))
    elif source in ("double", "decimal") and target == "whole":
        node = call("trunc", node)
    elif source != target and "date" in (source, target) and "timestamp" not in (source, target):
        node = exp.Case().when(node.is_(exp.null()), exp.null())
    return typed(exp.TryCast(this=node, to=kind), kind)


def as_text(node: Any) -> Any:
    return cast(node, "text") if family(node) else node


def as_number(node: Any) -> Any:
    return cast(node, "double") if family(node) == "text" else node


def as_date(node: Any) -> Any:
    return node if family(node) == "date" else cast(node, "date")


def as_timestamp(node: Any) -> Any:
    return node if family(node) == "timestamp" else cast(node, "timestamp")


def comparable(node: Any, other: Any) -> Any:
    """Returns `node`, cast to the type of `other` if it is text."""
    if family(node) != "text" or family(other) in ("text", None):
        return node
    if family(other) == "whole":
        return cast(node, "int" if other.is_int and abs(other.to_py()) < 2**31 else "bigint")
    return cast(node, "double" if family(other) in NUMBERS else other.type)


def unify(nodes: list[Any]) -> bool:
    """Where text meets other types among alternatives, all become text. Says whether they did."""
    if not any(family(node) == "text" for node in nodes):
        return False
    for node in nodes:
        if family(node) not in ("text", None):
            node.replace(as_text(node.copy()))
    return True


def parse_time(node: Any, layout: Any) -> Any:
    """Text in a given layout as a timestamp. Unlike DuckDB, Spark wants every digit."""
    if family(node) in ("date", "timestamp"):
        return as_timestamp(node)
    if not layout.is_string:
        raise Unmeasurable("a date pattern must be a plain string")
    pieces = re.split(r"(%-?[A-Za-z])", layout.name.replace("strict", "").replace("'", ""))
    shape = "".join(
        _LAYOUT_FIELDS.get(piece, ".+") if index % 2 else re.escape(piece)
        for index, piece in enumerate(pieces)
    )
    return typed(call("spark_parse_time", as_text(node), shape, "".join(pieces)), "timestamp")
