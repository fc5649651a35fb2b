"""Takes columns of lists, structs and maps apart, and puts them together again."""

from collections.abc import Iterator

import polars as pl


def elements_of(lists: pl.Series) -> pl.Series:
    """Returns the elements of all the lists, end to end."""
    return lists.filter(lists.list.len() > 0).explode()


def with_elements(lists: pl.Series, elements: pl.Series) -> pl.Series:
    """Lists of the same lengths, holding other elements."""
    lengths = lists.list.len()
    owners = pl.int_range(len(lists), eager=True).repeat_by(lengths)
    grouped = (
        pl.DataFrame({"owner": elements_of(owners), "element": elements})
        .group_by("owner", maintain_order=True)
        .agg("element")["element"]
    )
    with_empty = pl.concat([grouped, elements.clear().implode()])
    length = pl.lit(lengths)
    place = (
        pl.when(length > 0).then((length > 0).cum_sum() - 1).when(length == 0).then(len(grouped))
    )
    return with_empty.gather(pl.select(place).to_series())


def with_fields(structs: pl.Series, fields: list[pl.Series]) -> pl.Series:
    """Structs that are NULL in the same rows, holding other fields."""
    rebuilt = pl.when(pl.lit(structs.is_not_null())).then(pl.DataFrame(fields).to_struct())
    return pl.select(rebuilt).to_series()


def lists_of(lengths: pl.Series | list[int | None], elements: pl.Series) -> pl.Series:
    """Cuts the elements into lists of these lengths. None gives NULL."""
    sizes = pl.Series(lengths, dtype=pl.UInt32)
    return with_elements(pl.zeros(len(sizes), pl.Int8, eager=True).repeat_by(sizes), elements)


def entries_of(maps: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Returns the keys and the values of all the maps, end to end."""
    keys, values = elements_of(maps.map.entries()).struct.unnest()
    return keys, values


def maps_of(lengths: pl.Series | list[int | None], keys: pl.Series, values: pl.Series) -> pl.Series:
    """Cuts the keys and values into maps of these lengths."""
    entries = lists_of(lengths, pl.DataFrame({"key": keys, "value": values}).to_struct())
    return entries.cast(pl.Map(pl.String, values.dtype))


def leaf_values(
    path: str, ids: pl.Series, cells: pl.Series
) -> Iterator[tuple[str, pl.Series, pl.Series]]:
    """Yields the path of each field that has no fields, its values, and the id of each one's row.

    Lists are flattened, and maps are left whole.
    """
    if cells.dtype == pl.Struct:
        for field in cells.struct.unnest():
            yield from leaf_values(f"{path}.{field.name}", ids, field)
    elif cells.dtype in (pl.List, pl.Array):
        flat = pl.DataFrame({"id": ids, "cell": cells}).explode("cell")
        yield from leaf_values(path, flat["id"], flat["cell"])
    else:
        yield path, ids, cells
