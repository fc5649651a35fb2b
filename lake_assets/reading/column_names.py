"""Turns the names in a file into the feed's column names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from lake_assets.errors import Unreadable
from lake_assets.reading import limits
from lake_assets.reading.inputs import Expectation
from lake_assets.schema.names import normalise

PERSONAL_DATA = re.compile(
    r"[^@\s]@[^@\s]+\.\w|\d{3}[- .]\d{2,3}[- .]\d{4}|\d{9}|(?:\d{4}[- ]){2}\d{4}"
)


@dataclass(slots=True)
class ColumnNamer:
    """Turns what a file calls its columns into what the feed calls them."""

    expectation: Expectation
    known: frozenset[str] = field(init=False)
    _by_letters: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        given = self.expectation
        self.known = given.known.union(given.declared, given.agreed, given.aliases.values())
        spellings = sorted(self.known.union(given.aliases))
        self._by_letters = {name.replace("_", ""): name for name in spellings}

    def name(self, header: str) -> str:
        name, aliases = normalise(header[: limits.MAX_NAME_LENGTH + 1]), self.expectation.aliases
        if header.isupper() and name not in self.known and name not in aliases:
            name = self._by_letters.get(name.replace("_", ""), name)
        return aliases.get(name, name)

    def names(self, headers: Sequence[str]) -> tuple[str, ...]:
        limits.check_columns(len(headers))
        return distinct_names(headers, [self.name(header) for header in headers])

    def matches(self, row: Sequence[str]) -> int:
        return len(self.known.intersection(map(self.name, row))) if self.known else 0


def distinct_names(headers: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """Names the nameless by position. Refuses names that collide or hold personal data."""
    seen: dict[str, str] = {}
    for position, (header, name) in enumerate(zip(headers, names, strict=True), 1):
        name = name or f"column_{position}"
        if len(header) > limits.MAX_NAME_LENGTH:
            raise Unreadable(
                f"the name of column {position} is longer than {limits.MAX_NAME_LENGTH} "
                "characters, which is the limit; check source.delimiter and source.header"
            )
        if PERSONAL_DATA.search(header) and not re.match(r"[A-Za-z_]\w*$", header):
            raise Unreadable(f"the name of column or field {position} looks like personal data")
        if name in seen:
            raise Unreadable(
                f"the headers {seen[name]!r} and {header!r} both name the column {name}; "
                "the sender must rename one"
            )
        seen[name] = header
    return tuple(seen)


def normalised_names(keys: Sequence[str]) -> tuple[str, ...]:
    """Returns the keys as distinct column names."""
    return distinct_names(keys, [normalise(key) for key in keys])
