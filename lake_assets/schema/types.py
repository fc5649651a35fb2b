"""Column types, written as Glue writes them: `bigint`, `decimal(12,2)`, `array<string>`."""

import re

from lake_assets.errors import did_you_mean

INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 19}
FLOATS = ("float", "double")
SCALARS = (*INTEGER_DIGITS, *FLOATS, "boolean", "string", "binary", "date", "timestamp")
MAX_PRECISION = 38
VOID = "void"
"""Stands, while a file is read, where no value has shown a type yet."""

_SYNONYMS = {
    "integer": "int",
    "long": "bigint",
    "bool": "boolean",
    "datetime": "timestamp",
    "varchar": "string",
}
_DECIMAL = re.compile(r"decimal(?:\((\d+)(?:,(\d+))?\))?")


def canonical(text: str) -> str:
    """The one spelling of a type. Raises ValueError, naming the nearest, for an unknown one."""
    name = "".join(text.lower().split())
    name = _SYNONYMS.get(name, name)
    if name in SCALARS:
        return name
    if re.fullmatch(r"(var)?char\(\d+\)", name):
        return "string"
    if match := _DECIMAL.fullmatch(name):
        precision, scale = int(match[1] or 10), int(match[2] or 0)
        if not 0 < precision <= MAX_PRECISION or scale > precision:
            raise ValueError(f"{name} needs a precision of 1 to 38 and a scale no larger")
        return f"decimal({precision},{scale})"
    if (element := element_type(name)) is not None:
        return f"array<{canonical(element)}>"
    if name.startswith("map<") and name.endswith(">"):
        key, _, value = name[4:-1].partition(",")
        if not value or canonical(key) != "string":
            raise ValueError("a map's keys are text: write it as `map<string,bigint>`")
        return map_of(canonical(value))
    if fields := struct_fields(name):
        return struct_of({field: canonical(kind) for field, kind in fields.items()})
    hint = did_you_mean(name, [*SCALARS, "decimal(12,2)"])
    raise ValueError(f"`{text}` is not a type.{hint} Types: {', '.join(SCALARS)}, decimal(p,s)")


def decimal_shape(kind: str) -> tuple[int, int] | None:
    """Precision and scale, for a decimal."""
    match = _DECIMAL.fullmatch(kind)
    return (int(match[1]), int(match[2])) if match else None


def roomy_decimal(whole_digits: int, scale: int) -> str:
    """Returns a decimal type with room for any bigint, so that it seldom needs widening."""
    precision = max(whole_digits, INTEGER_DIGITS["bigint"]) + scale
    return f"decimal({min(precision, MAX_PRECISION)},{scale})"


def element_type(kind: str) -> str | None:
    return kind[6:-1] if kind.startswith("array<") and kind.endswith(">") else None


def value_type(kind: str) -> str | None:
    """The type of a map's values. Its keys are always text."""
    return kind[11:-1] if kind.startswith("map<string,") else None


def map_of(value: str) -> str:
    return f"map<string,{value}>"


def has_map(kind: str) -> bool:
    return "map<" in kind


def struct_fields(kind: str) -> dict[str, str] | None:
    if not (kind.startswith("struct<") and kind.endswith(">")):
        return None
    fields, depth, start = {}, 0, 7
    for position in range(start, len(kind)):
        depth += (kind[position] in "<(") - (kind[position] in ">)")
        if depth < 0 or (depth == 0 and kind[position] == ","):
            name, _, field_type = kind[start:position].partition(":")
            fields[name] = field_type
            start = position + 1
    return fields


def struct_of(fields: dict[str, str]) -> str:
    return "struct<" + ",".join(f"{name}:{kind}" for name, kind in fields.items()) + ">"


def is_numeric(kind: str) -> bool:
    return kind in INTEGER_DIGITS or kind in FLOATS or kind.startswith("decimal")


def is_nested(kind: str) -> bool:
    return kind.endswith(">")


def widen(old: str, new: str) -> str:
    """The narrowest type that keeps the values of both.

    `bigint` with `double` gives `double`, which is exact only up to 2**53: whoever holds the
    values checks that.
    """
    if new in (old, VOID):
        return old
    if old == VOID:
        return new
    if old in INTEGER_DIGITS and new in INTEGER_DIGITS:
        return max(old, new, key=INTEGER_DIGITS.__getitem__)
    if is_numeric(old) and is_numeric(new):
        return _widen_numbers(old, new)
    if {old, new} == {"date", "timestamp"}:
        return "timestamp"
    old_element, new_element = element_type(old), element_type(new)
    if old_element and new_element:
        return f"array<{widen(old_element, new_element)}>"
    old_value, new_value = value_type(old), value_type(new)
    if old_value and new_value:
        return map_of(widen(old_value, new_value))
    old_fields, new_fields = struct_fields(old), struct_fields(new)
    if old_fields and new_fields:
        merged = {
            name: widen(kind, new_fields.get(name, kind)) for name, kind in old_fields.items()
        }
        return struct_of(merged | {n: k for n, k in new_fields.items() if n not in merged})
    return "string"


def fill_voids(kind: str, model: str | None) -> str:
    """`kind`, with each unknown part taken from `model`, or else as text."""
    if kind == VOID:
        return model or "string"
    if VOID not in kind:
        return kind
    if element := element_type(kind):
        return f"array<{fill_voids(element, element_type(model or ''))}>"
    if value := value_type(kind):
        return map_of(fill_voids(value, value_type(model or "")))
    models = struct_fields(model or "") or {}
    fields = struct_fields(kind) or {}
    return struct_of({name: fill_voids(part, models.get(name)) for name, part in fields.items()})


def _widen_numbers(old: str, new: str) -> str:
    if not (decimal_shape(old) or decimal_shape(new)):
        return "double"
    shapes = [decimal_shape(kind) or (INTEGER_DIGITS.get(kind, 0), 0) for kind in (old, new)]
    if old in FLOATS or new in FLOATS:
        # A double keeps 15 digits; past that only text holds both.
        return "double" if max(precision for precision, _ in shapes) <= 15 else "string"
    scale = max(scale for _, scale in shapes)
    precision = scale + max(digits - places for digits, places in shapes)
    return f"decimal({precision},{scale})" if precision <= MAX_PRECISION else "string"
