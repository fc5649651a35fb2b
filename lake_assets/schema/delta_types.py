"""Glue type names to the types of a Delta log's schema, and back."""

from collections.abc import Mapping
from typing import Any

from lake_assets.schema import types

_DELTA_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_GLUE_NAMES = {delta: glue for glue, delta in _DELTA_NAMES.items()}
# Only tables that something else wrote have these.
_GLUE_NAMES |= {"timestamp_ntz": "timestamp", "void": "string"}


def delta_struct(columns: Mapping[str, str]) -> dict[str, Any]:
    fields = [
        {"name": name, "type": _delta_type(kind), "nullable": True, "metadata": {}}
        for name, kind in columns.items()
    ]
    return {"type": "struct", "fields": fields}


def glue_columns(struct: Mapping[str, Any]) -> dict[str, str]:
    return {field["name"]: _glue_type(field["type"]) for field in struct["fields"]}


def _delta_type(kind: str) -> Any:
    if element := types.element_type(kind):
        return {"type": "array", "elementType": _delta_type(element), "containsNull": True}
    if value := types.value_type(kind):
        values = {"valueType": _delta_type(value), "valueContainsNull": True}
        return {"type": "map", "keyType": "string", **values}
    fields = types.struct_fields(kind)
    return delta_struct(fields) if fields else _DELTA_NAMES.get(kind, kind)


def _glue_type(kind: str | Mapping[str, Any]) -> str:
    if isinstance(kind, str):
        return _GLUE_NAMES.get(kind, kind)
    if kind["type"] == "array":
        return f"array<{_glue_type(kind['elementType'])}>"
    if kind["type"] == "map":
        return f"map<{_glue_type(kind['keyType'])},{_glue_type(kind['valueType'])}>"
    return types.struct_of(glue_columns(kind))
