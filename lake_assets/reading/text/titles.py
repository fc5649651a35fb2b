"""Tells titles from the header. A line is a title only if it can be neither a header nor a row."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from lake_assets.reading.column_names import ColumnNamer
from lake_assets.reading.text import cells
from lake_assets.reading.text.cells import Row, extent, filled, looks_like_data

_TITLE_ROWS = 30
_TELLING_COLUMNS = 100
_WORDS_IN_A_NAME = 3
_NOTE = re.compile(r"#.|//|`|sep=|[^:]*:(?: |$)")


class HeaderPlace(NamedTuple):
    """The index of the header's first row."""

    at: int
    rival: int | None = None
    """A later row that could as well be the header, with a title above it."""


@dataclass(frozen=True)
class _Candidate:
    """A row that could be the header, and the signs that it is."""

    at: int
    row: Row
    body: Sequence[Row]

    @cached_property
    def value_columns(self) -> list[int]:
        return cells.value_columns(self.body)

    @cached_property
    def above_values(self) -> bool:
        """Whether it has words above columns of numbers or dates."""
        return bool(cells.words_at(self.row, self.value_columns))

    @cached_property
    def has_common_names(self) -> bool:
        return cells.has_common_names(self.row)

    @cached_property
    def has_signs(self) -> bool:
        is_plain = self.has_common_names or self.above_values
        return is_plain or cells.is_unlike_its_columns(self.row, self.body)


class TitleFinder:
    """Finds the header among a table's first rows, some of which must hold something."""

    def __init__(
        self, rows: Sequence[Row], namer: ColumnNamer, sentences: Collection[int] = ()
    ) -> None:
        """`sentences` are the rows whose separators may be only the commas of prose."""
        self._rows, self._namer, self._sentences = rows, namer, sentences
        self._used = [index for index, row in enumerate(rows) if any(row)][:_TITLE_ROWS]
        self._length = cells.usual_width(rows)
        table = [row for row in rows if len(row) == self._length]
        self._width, self._extent = max(map(filled, table)), max(map(extent, table))

    def find(self) -> HeaderPlace:
        """Returns the place of a header of one row."""
        rows, matches = self._rows, self._namer.matches
        by_shape = self._by_shape()
        if not self._namer.known:
            return by_shape
        at = max(self._used, key=lambda index: (matches(rows[index]), -index))
        found, other = matches(rows[at]), rows[by_shape.at]
        if found and at == by_shape.at:
            return HeaderPlace(at)
        is_clear = found > 1 or at < by_shape.at or at == by_shape.rival or looks_like_data(other)
        if not is_clear or found <= matches(other):
            return by_shape
        above = (index for index in self._used if by_shape.at <= index < at)
        if any(self._may_be_a_row(index, at) for index in above):
            return HeaderPlace(by_shape.at, at)
        return HeaderPlace(at)

    def find_tall(self, height: int) -> HeaderPlace:
        """Returns the place of a header that takes so many rows, any of which may be sparse."""
        for index in self._used:
            row = self._rows[index]
            below = self._candidate(index + height) if index + height < len(self._rows) else None
            is_title = self._is_apart(index, index + height) or bool(below and below.above_values)
            is_text = filled(row) == 1 or index in self._sentences or _NOTE.match(row[0])
            if not (is_text and (is_title or _is_prose(row))):
                return HeaderPlace(index)
        return HeaderPlace(self._used[0])

    def _by_shape(self) -> HeaderPlace:
        place = HeaderPlace(self._used[0])
        for previous, index in pairwise(self._used):
            if self._ends_the_search(previous):
                break
            if not (candidate := self._candidate(index)):
                if place == (previous, None) and self._may_head_data(previous, index):
                    place = HeaderPlace(previous, index)
            elif all(self._is_title(each, candidate) for each in self._used if each < index):
                place = HeaderPlace(index)
            elif place.rival is None and self._is_rival(candidate, place.at):
                place = HeaderPlace(place.at, index)
        return place

    def _ends_the_search(self, index: int) -> bool:
        """A row that fills the table, directly above the next, is its header or one of its rows."""
        row = self._rows[index]
        is_odd = cells.may_be_no_header(row) or _NOTE.match(row[0]) or index in self._sentences
        return self._is_full(row) and not is_odd and not self._is_apart(index, index + 2)

    def _may_be_a_row(self, index: int, at: int) -> bool:
        """Whether a line above the names that the feed knows may be data, as in a sorted file."""
        row = self._rows[index]
        if not self._is_full(row) or _NOTE.match(row[0]) or index in self._sentences:
            return False
        if values := cells.value_columns(self._rows[at + 1 :]):
            return not cells.words_at(row, values)
        return not (self._is_apart(index, at) and index == self._used[0])

    def _may_head_data(self, index: int, following: int) -> bool:
        """Whether a row may be a title above data, or above a header that has numbers in it."""
        row = self._rows[index]
        is_set_off = _is_prose(row) or self._is_apart(index, following)
        return filled(row) == 1 < filled(self._rows[following]) == self._width and is_set_off

    def _candidate(self, index: int) -> _Candidate | None:
        row = self._rows[index]
        if filled(row) < min(2, self._width) or looks_like_data(row):
            return None
        body = [other[:_TELLING_COLUMNS] for other in self._rows[index + 1 :]]
        return _Candidate(index, row, body)

    def _is_title(self, index: int, header: _Candidate) -> bool:
        row, names = self._rows[index], self._rows[header.at]
        is_apart, is_note = self._is_apart(index, header.at), bool(_NOTE.match(row[0]))
        if self._length == 1 and len(names) == 1:
            if is_note or _is_prose(row) or len(row) > 1:
                return header.has_signs or (is_apart and is_note)
            return is_apart and header.has_common_names and not cells.is_common_name(row[0])
        is_ragged = len(row) < len(names) or extent(row) > self._extent
        if filled(row) == 1:
            if is_note or _is_prose(row) or (is_apart and (is_ragged or self._is_alone(header))):
                return True
            # Directly above the names, it may head some of them, as a merged cell does.
            is_indented = any(names[: extent(row) - 1])
            return header.has_signs and (is_apart or not is_indented)
        if is_note or index in self._sentences:
            is_sure = header.above_values or header.has_common_names
            is_sure |= is_note and index in self._sentences and _is_prose(row)
            if is_sure or (is_ragged and (is_note or is_apart)):
                return True
        return self._is_preamble(index, header)

    def _is_preamble(self, index: int, header: _Candidate) -> bool:
        """Whether a line of several cells, such as `Account,12345`, is no part of the table."""
        row, names = self._rows[index], self._rows[header.at]
        is_short = len(row) < len(names)
        if is_short and header.has_common_names and not cells.has_common_names(row):
            return True
        is_set_off = is_short or self._is_apart(index, header.at) or cells.may_be_no_header(row)
        if not (header.above_values and is_set_off) or filled(names) < filled(row) <= self._width:
            return False
        if not header.has_common_names and self._may_be_a_table(index, header):
            return False
        is_no_row = index == self._used[0] or header.has_common_names
        return bool(cells.words_at(row, header.value_columns)) or (
            is_no_row and not self._is_full(row)
        )

    def _may_be_a_table(self, index: int, header: _Candidate) -> bool:
        """Whether a line may be the header, or a row, of a table that goes on below `header`."""
        row = self._rows[index]
        if cells.has_common_names(row) and not looks_like_data(row):
            return True
        is_headless = looks_like_data(self._rows[self._used[0]]) and filled(row) == 2
        return not (len(row) < self._length or is_headless or self._is_alone(header))

    def _is_rival(self, candidate: _Candidate, at: int) -> bool:
        row, other = self._rows[at], self._rows[candidate.at]
        if self._is_full(row):
            return (
                at in self._sentences
                and row[0].startswith("# ")
                and not cells.has_common_names(row)
            )
        if len(row) < len(other) == self._length:
            return True
        is_corner = not row[0] and filled(row) == self._width - 1  # as over a data frame's index
        if filled(row) == 1 and not is_corner:
            return True
        # The row directly below a header is judged with it, as a second one or a row of units.
        return candidate.above_values and (candidate.at > at + 1 or len(row) > len(other))

    def _is_full(self, row: Row) -> bool:
        return filled(row) >= self._width and extent(row) <= self._extent

    def _is_apart(self, index: int, end: int) -> bool:
        """Whether a blank row comes between that row and row `end`."""
        return not all(map(any, self._rows[index + 1 : end]))

    def _is_alone(self, header: _Candidate) -> bool:
        """Whether at most one line above the header is anything but a note."""
        above = (self._rows[index] for index in self._used if index < header.at)
        return sum(not (_is_prose(row) or _NOTE.match(row[0])) for row in above) <= 1


def _is_prose(row: Row) -> bool:
    is_dated = cells.may_be_no_header(row) and not looks_like_data(row)
    return is_dated or any(len(cell.split()) > _WORDS_IN_A_NAME for cell in row)
