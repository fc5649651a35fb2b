"""Paths such as `customer.email`: a column, or a field inside it. Lists are passed through."""

from collections.abc import Iterable, Iterator, Mapping

from lake_assets.schema import types
from lake_assets.schema.names import normalise


def normalise_path(text: str) -> str:
    """Returns the path with each name normalised. A header such as `No. of items` is one name."""
    steps = text.split(".")
    is_path = all(normalise(step) and step == step.strip() for step in steps)
    return ".".join(map(normalise, steps)) if is_path else normalise(text)


def column_of(path: str) -> str:
    return path.partition(".")[0]


def is_within(path: str, others: Iterable[str]) -> bool:
    """Whether the path is one of the others, or inside one."""
    return any(f"{path}.".startswith(f"{other}.") for other in others)


def fields_of(kind: str) -> dict[str, str] | None:
    """Returns the fields of a struct, or of a list of structs."""
    while element := types.element_type(kind):
        kind = element
    return types.struct_fields(kind)


def nearest(columns: Mapping[str, str], path: str) -> tuple[str, str]:
    """Returns as much of the path as the columns have, and the type there; else empty texts."""
    name, _, rest = path.partition(".")
    if name not in columns:
        return "", ""
    inner, kind = nearest(fields_of(columns[name]) or {}, rest) if rest else ("", "")
    return (f"{name}.{inner}", kind) if inner else (name, columns[name])


def type_at(columns: Mapping[str, str], path: str) -> str | None:
    reached, kind = nearest(columns, path)
    return kind if reached == path else None


def leaves(columns: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields the path and type of everything that has no fields."""
    for name, kind in columns.items():
        if fields := fields_of(kind):
            yield from ((f"{name}.{path}", inner) for path, inner in leaves(fields))
        else:
            yield name, kind


def with_types(columns: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    """Returns the columns with other types at some paths.

    None takes a field out, and a struct goes with its last field.
    """
    changed = {}
    for name, kind in columns.items():
        if new := changes[name] if name in changes else _with_fields(kind, below(name, changes)):
            changed[name] = new
    return changed


def below(name: str, by_path: Mapping[str, str | None]) -> dict[str, str | None]:
    """Returns the entries for the fields of `name`, by their paths inside it."""
    start = f"{name}."
    return {path.removeprefix(start): v for path, v in by_path.items() if path.startswith(start)}


def _with_fields(kind: str, changes: Mapping[str, str | None]) -> str | None:
    if not changes or not fields_of(kind):
        return kind
    if element := types.element_type(kind):
        inner = _with_fields(element, changes)
        return inner and f"array<{inner}>"
    fields = with_types(types.struct_fields(kind) or {}, changes)
    return types.struct_of(fields) if fields else None
