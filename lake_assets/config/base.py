"""What every settings model shares."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, GetJsonSchemaHandler

from lake_assets.schema.names import normalise


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )


@dataclass(frozen=True)
class Shorthand(BeforeValidator):
    """Expands a bare word, and tells the JSON Schema that one is allowed."""

    like: str | None = None
    """The key whose values the word may take. Without one, those of a list's item."""

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Any:
        full = handler(core)
        parts = handler.resolve_ref_schema(full)
        word = parts["properties"][self.like] if self.like else parts["items"]
        return {"anyOf": [{key: word[key] for key in word if key != "default"}, full]}


def _column_name(text: str) -> str:
    if not (name := normalise(text)):
        raise ValueError("a column name needs a letter or a digit")
    return name


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


OneOrMany = Shorthand(_as_list)
ColumnName = Annotated[str, AfterValidator(_column_name)]
ColumnNames = Annotated[tuple[ColumnName, ...], OneOrMany]
Texts = Annotated[tuple[str, ...], OneOrMany]


def shorthand_for(key: str) -> Shorthand:
    """Lets a bare word stand for `{key: word}`."""
    return Shorthand(lambda value: {key: value} if isinstance(value, str) else value, like=key)


class Mistake(ValueError):
    """A fault that shows only between settings, and the key to point at."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys
