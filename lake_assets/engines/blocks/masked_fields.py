"""What a feed's masks ask of a file's columns, and of the fields inside them."""

from collections.abc import Iterator, Mapping

import polars as pl

from lake_assets.config.feed import FeedSettings
from lake_assets.reading.inputs import Expectation
from lake_assets.schema import field_paths, types
from lake_assets.schema.names import DELIVERY, normalise
from lake_assets.schema.nested_values import leaf_values


def missing_masked_columns(settings: FeedSettings, columns: Mapping[str, str]) -> list[str]:
    """Returns the masked columns and fields that a file lacks. They may have other names now."""
    optional = {name for name, column in settings.columns.items() if not column.required}
    # A mask that is left under a column's other name has been put on that column too.
    aliases = {alias for column in settings.columns.values() for alias in column.aliases}
    present = columns.keys() | settings.derive.keys() | optional | aliases - settings.columns.keys()
    flat_names = {normalise(path) for path in settings.masks if "." in path}
    missing = []
    for path in (path for path in settings.masks if path not in flat_names):
        column = field_paths.column_of(path)
        reached, kind = field_paths.nearest(columns, path)
        is_flat = normalise(path) in present - settings.derive.keys()
        if not reached or (is_flat and not types.is_nested(columns[column])):
            is_missing = not is_flat and column not in present
        else:
            # Text or a map may hold the field where no mask reaches it.
            may_lack_it = column in optional and field_paths.fields_of(kind)
            is_missing = reached != path and not may_lack_it
        missing += [path] * is_missing
    return missing


def masked_as_text(expectation: Expectation, columns: Mapping[str, str]) -> dict[str, str]:
    """Returns the columns with text for each masked nested value whose type is not declared.

    Its field names are as secret as its values, so they must be in no stored type or message.
    """
    nested = (
        path
        for path in expectation.masked
        if field_paths.column_of(path) not in expectation.declared
        and types.is_nested(field_paths.type_at(columns, path) or "")
    )
    return field_paths.with_types(columns, dict.fromkeys(nested, "string"))


def renamed_fields(
    block: pl.DataFrame, settings: FeedSettings, agreed: Mapping[str, str]
) -> Iterator[tuple[int, str, str]]:
    """Yields delivery, field and why, for a new field with values where a masked one has none.

    A struct keeps its agreed fields, so only the values show that one has gone.
    """
    for path in (path for path in settings.masks if "." in path):
        column = field_paths.column_of(path)
        if column not in block or not field_paths.type_at(agreed, path):
            continue
        filled = {
            leaf: set(ids.filter(cells.is_not_null()).unique())
            for leaf, ids, cells in leaf_values(column, block[DELIVERY], block[column])
            if field_paths.is_within(leaf, [path]) or _is_new(leaf, settings, agreed)
        }
        masked = [filled.pop(leaf) for leaf in list(filled) if field_paths.is_within(leaf, [path])]
        for leaf, deliveries in filled.items():
            for id in deliveries.difference(*masked):
                yield id, leaf, f"it is new, while the masked field {path} has no values"


def _is_new(path: str, settings: FeedSettings, agreed: Mapping[str, str]) -> bool:
    return not field_paths.type_at(agreed, path) and not field_paths.is_within(path, settings.mask)
