"""Turns the names in a file into the feed's column names."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading import limits
from lake_assets.reading.inputs import Expectation
from lake_assets.schema.names import normalise, spell_out

PERSONAL_DATA = re.compile(
    r"[^@\s]@[^@\s]+\.\w|\d{3}[- .]\d{2,3}[- .]\d{4}|\d{9}|(?:\d{4}[- ]){2}\d{4}"
)
_SHORTENED_LENGTH = 100
_NUMBERED_LENGTH = limits.MAX_NAME_LENGTH - 6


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
        name = self._own_name(_shortened(header))
        return self.expectation.aliases.get(name, name)

    def header_names(self, headers: Sequence[str]) -> tuple[str, ...]:
        """As `names`, for the cells of a header, which may be long or give one name twice."""
        limits.check_columns(len(headers))
        headers = [_shortened(header) for header in headers]
        plain = [self._own_name(header) or f"column_{n}" for n, header in enumerate(headers, 1)]
        names, aliases = _told_apart(headers, plain), self.expectation.aliases
        # Beside `Margin %`, `Margin` is not what a `from: Margin %` means.
        pairs = zip(map(normalise, headers), plain, strict=True)
        exact = {loose: aliases.get(name) for loose, name in pairs if name != loose}
        renamed = [n if exact.get(n) == aliases.get(n) else aliases.get(n, n) for n in names]
        named = distinct_names(headers, renamed)
        for header, old, new, column in zip(headers, plain, names, named, strict=True):
            if new != old and column not in self.known:
                self._refuse_twin(aliases.get(old, old), column, new == spell_out(header))
        return named

    def names(self, headers: Sequence[str]) -> tuple[str, ...]:
        limits.check_columns(len(headers))
        return distinct_names(headers, [self.name(header) for header in headers])

    def matches(self, row: Sequence[str]) -> int:
        return len(self.known.intersection(map(self.name, row))) if self.known else 0

    def _refuse_twin(self, name: str, twin: str, by_symbol: bool) -> None:
        """Raises Unreadable if a new column may hold what the feed has known as `name`."""
        declare = as_setting(f"columns.{twin}.required", False)
        if self.expectation.secretive and name in self.known:
            raise Unreadable(
                f"two headers give the name {name}, and no mask of that column would reach {twin}. "
                f"Give it a mask, or if it needs none, set {declare}"
            )
        if by_symbol and name in self.expectation.agreed:
            raise Unreadable(
                f"two headers give the name {name}, and earlier files could have meant either. If "
                f"{twin} is the new column, set {declare}. Otherwise give each column its `from`"
            )

    def _own_name(self, header: str) -> str:
        """The name before `from` applies. Symbols count once the feed knows them spelled out."""
        name, aliases = normalise(header), self.expectation.aliases
        if (spelled := spell_out(header)) in self.known or spelled in aliases:
            return spelled
        if header.isupper() and name not in self.known and name not in aliases:
            return self._by_letters.get(name.replace("_", ""), name)
        return name


def _shortened(header: str) -> str:
    """A long header's start, and a checksum that tells it from others that start alike."""
    if len(header) <= limits.MAX_NAME_LENGTH:
        return header
    start = header[: limits.MAX_NAME_LENGTH]
    if PERSONAL_DATA.search(start):
        return start  # to be refused as such
    checksum = zlib.crc32(header.encode(errors="replace"))
    return f"{normalise(start)[:_SHORTENED_LENGTH]}_{checksum:08x}"


def _told_apart(headers: Sequence[str], names: Sequence[str]) -> list[str]:
    """Where names collide, spells out the symbols that differ, and then numbers the repeats."""
    if len(set(names)) == len(names):
        return list(names)
    spellings = defaultdict(set)
    for header, name in zip(headers, names, strict=True):
        spellings[name].add(spell_out(header))
    spelled = [
        (len(spellings[name]) > 1 and spell_out(header)[: limits.MAX_NAME_LENGTH]) or name
        for header, name in zip(headers, names, strict=True)
    ]
    taken, seen, distinct = set(spelled), Counter[str](), []
    for name in spelled:
        seen[name] += 1
        new = name
        while seen[name] > 1 and (new := f"{name[:_NUMBERED_LENGTH]}_{seen[name]}") in taken:
            seen[name] += 1
        taken.add(new)
        distinct.append(new)
    return distinct


def distinct_names(headers: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    """Names the nameless by position. Refuses names that collide or hold personal data."""
    seen: dict[str, str] = {}
    for position, (header, name) in enumerate(zip(headers, names, strict=True), 1):
        name = name or f"column_{position}"
        if len(header) > limits.MAX_NAME_LENGTH:
            raise Unreadable(
                f"the name of column {position} is longer than {limits.MAX_NAME_LENGTH} "
                "characters, which is the limit"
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
