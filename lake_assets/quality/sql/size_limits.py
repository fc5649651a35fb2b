"""Guards the functions that make a large value from a small one.

DuckDB neither counts their memory nor can be interrupted within one call, so each is asked for
its size first.
"""

from typing import Any

import polars as pl
from sqlglot import exp

from lake_assets.quality.limits import OverLimit, memory_limit
from lake_assets.quality.sql.coercion import call, call_python, cast, family, typed

MOST_BYTES_AT_ONCE = 256 << 20
_SURELY_SMALL = 1000
_BYTES_PER_ELEMENT = 8


def fits(sizes: Any) -> Any:
    """True for each of an Arrow array of sizes, unless they are too much together."""
    wanted = pl.Series(sizes)
    total, most = wanted.clip(0).fill_nan(0).sum(), MOST_BYTES_AT_ONCE
    if total > most // 256 and total > (most := min(most, memory_limit() // 4)):
        raise OverLimit(
            f"repeat, space, lpad, rpad or sequence would pass its memory limit of {most >> 20} MB"
        )
    return wanted.is_not_null().to_arrow()


def _guard(node: Any, key: str, size: Any) -> Any:
    """The guard is on an argument, since DuckDB computes a call on constants as it plans."""
    allowed = call_python("lake_fits", call("coalesce", size, 0))
    argument = node.args[key]
    node.set(key, typed(exp.Case().when(allowed, argument.copy()), argument.type))
    return node


def _double(node: Any) -> Any:
    return exp.TryCast(this=node.copy(), to=exp.DataType.build("double"))


def repeat(node: Any) -> Any:
    return _guard(node, "times", _double(node.args["times"]) * call("strlen", node.this.copy()))


def to_length(node: Any) -> Any:
    """Guards `space`, `lpad` and `rpad`."""
    key = "this" if isinstance(node, exp.Space) else "expression"
    length = node.args[key]
    if length.is_int and length.to_py() <= _SURELY_SMALL:
        return node
    node.set(key, cast(length.copy(), "int"))
    return _guard(node, key, _double(node.args[key]))


def sequence(node: Any) -> Any:
    start, end = node.args["start"], node.args["end"]
    if not node.args.get("step"):
        # Spark counts down by itself, where DuckDB would give nothing.
        step = call("if", exp.paren(start) <= exp.paren(end), 1, -1)
        in_days = family(start) in ("date", "timestamp")
        node.set("step", call("to_days", step) if in_days else step)
    length = call("spark_sequence_length", start.copy(), end.copy(), node.args["step"].copy())
    return _guard(node, "end", length * _BYTES_PER_ELEMENT)
