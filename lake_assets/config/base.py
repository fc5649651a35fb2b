"""What every settings model shares."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

from lake_assets.schema.names import normalise


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True
    )


def _column_name(text: str) -> str:
    if not (name := normalise(text)):
        raise ValueError("a column name needs a letter or a digit")
    return name


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


OneOrMany = BeforeValidator(_as_list)
ColumnName = Annotated[str, AfterValidator(_column_name)]
ColumnNames = Annotated[tuple[ColumnName, ...], OneOrMany]
Texts = Annotated[tuple[str, ...], OneOrMany]


def shorthand_for(key: str) -> BeforeValidator:
    """Lets a bare word stand for `{key: word}`."""
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


class Mistake(ValueError):
    """A fault that shows only between settings, and the key to point at."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys
