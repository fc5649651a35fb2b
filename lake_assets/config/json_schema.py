"""A model's JSON Schema, as loose as the YAML reader is.

The reader keeps scalars as text, skips empty values and fills in `${VAR}`. An editor does none of
that before it validates, and must still not mark a valid file.
"""

from typing import Any

from pydantic import BaseModel

Schema = dict[str, Any]

_VARIABLE = {"type": "string", "pattern": r"\$\{\w+\}"}
_NUMBER = {"type": "string", "pattern": r"^[0-9eE_.+ -]+$"}
_TRUTHS = "|".join(
    "".join(f"[{letter}{letter.upper()}]" for letter in word)
    for word in ("true", "false", "yes", "no", "on", "off")
)
_TRUTH = {"type": ["string", "integer"], "pattern": f"^({_TRUTHS}|[01tTfFyYnN])$"}
_SPELLINGS = {"integer": _NUMBER, "number": _NUMBER, "boolean": _TRUTH}


def editor_schema(model: type[BaseModel]) -> Schema:
    schema = _loosened(model.model_json_schema())
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, **schema, "type": ["object", "null"]}


def _loosened(strict: Schema) -> Schema:
    schema = dict(strict)
    if "$defs" in schema:
        schema["$defs"] = {name: _loosened(part) for name, part in schema["$defs"].items()}
    if "properties" in schema:
        schema["properties"] = {key: _or_empty(part) for key, part in schema["properties"].items()}
    if isinstance(schema.get("additionalProperties"), dict):
        schema["additionalProperties"] = _or_empty(schema["additionalProperties"])
    if "items" in schema:
        schema["items"] = _loosened(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = [_loosened(choice) for choice in schema["anyOf"]]
    if schema.get("type") in _SPELLINGS:
        return {"anyOf": [schema, _SPELLINGS[schema["type"]], _VARIABLE]}
    if "enum" in schema or "pattern" in schema:
        return {"anyOf": [schema, _VARIABLE]}
    if schema.get("type") == "string":
        schema["type"] = ["string", "number", "boolean"]
    return schema


def _or_empty(strict: Schema) -> Schema:
    shown: Schema = {key: strict[key] for key in ("description", "default") if key in strict}
    rest = {key: strict[key] for key in strict if key not in (*shown, "title")}
    return {**shown, "anyOf": [_loosened(rest), {"type": "null"}]}
