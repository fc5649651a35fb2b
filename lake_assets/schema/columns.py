"""A column as a file shows it, or as a feed has agreed it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Column:
    """A column's name, Glue type, and what its values have shown. Stored in the ledger."""

    name: str
    type: str
    required: bool = True
    blank: bool = False
    """It has held no value, so `type` is only a placeholder."""
    digits: bool = False
    """It is text, but every value is a whole number, such as `01`."""
    commas: bool = False
    """Its numbers have come with decimal commas."""
    day_first: bool | None = None
    """The order of day and month, as last shown by a value such as `25/04/2024`."""
