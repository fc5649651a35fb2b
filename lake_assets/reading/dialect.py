"""How a delimited file is laid out, told from its first lines and the feed's settings."""

import re
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading import header, limits, records, stray_quotes
from lake_assets.reading.header import Naming, Row
from lake_assets.reading.model import Input
from lake_assets.reading.streams import count_lines, decoded
from lake_assets.schema.names import LINE

_DELIMITERS = ",;\t|"
_CONFIRMING_LINES = 4
_HEADERLESS_ROWS = 10
_QUOTED = re.compile(rb'"[^"]*"')
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n|\Z)")


@dataclass(frozen=True, slots=True)
class Dialect:
    delimiter: str
    names: tuple[str, ...]
    width: int
    """Fields a record, counting the empty ones that trailing separators make."""
    header: tuple[str, ...] = ()
    header_lines: int = 0
    spaced: bool = False
    """A space follows each separator, and is part of it."""
    multiline: bool = False
    """No quote is stray, whatever it encloses."""


class Sniffer:
    """Remembers plain headers, so that the thousandth file with one costs almost nothing."""

    def __init__(self, naming: Naming) -> None:
        self._naming = naming
        self._plain: dict[tuple[bytes, str], Dialect | None] = {}

    def sniff(self, head: bytes, source: Input) -> tuple[Dialect, int]:
        """The dialect, and the offset at which the data starts."""
        dialect, start = self._sniff(head, source)
        return replace(dialect, multiline=True) if source.settings.multiline else dialect, start

    def _sniff(self, head: bytes, source: Input) -> tuple[Dialect, int]:
        settings = source.settings
        stated = settings.delimiter or {"tsv": "\t", "dms": ","}.get(settings.format or "")
        delimiters = stated or _DELIMITERS
        lines = _LINE.finditer(head)
        start, skipped = 0, 0
        for line in islice(lines, settings.skip_rows or 0):
            start, skipped = line.end(), skipped + 1
        has_header = header.has_header(settings)
        if has_header and not skipped:
            first, *following = islice(lines, _CONFIRMING_LINES + 1)
            dialect = self._plain_header(first[1], delimiters)
            if dialect and all(_fits(line[1], dialect) for line in following if line[0]):
                return dialect, first.end()
        sample = head[start : start + limits.SAMPLE_BYTES]
        if len(sample) == limits.SAMPLE_BYTES:
            sample = sample[: records.last_boundary(sample, None)] or head[start:].splitlines()[0]
        text = decoded(sample, skipped + 1)
        count = header.SAMPLE_ROWS if has_header else _HEADERLESS_ROWS
        tried = [each for each in delimiters if each == delimiters[0] or each in text]
        samples = {each: _rows(text, each, count) for each in tried}
        delimiter = max(tried, key=lambda each: self._fit(samples[each][0], source))
        rows, ends = samples[delimiter]
        if has_header:
            self._refuse_tie({each: rows for each, (rows, _) in samples.items()}, delimiter)
        if not any(map(any, rows)):
            return Dialect(delimiter, (), 0), start
        if not has_header:
            names = header.positional_names(source, rows, self._naming)
            return Dialect(delimiter, names, _width(len(names), rows), (), skipped), start
        at = self._header_index(rows, source)
        if (top := header.doubtful_title(rows, at, self._naming)) is not None:
            raise _title_or_header(*(text[: ends[index]] for index in (top, at - 1)))
        if not settings.multiline:
            _refuse_stray_quote(text, ends[: at + 1], skipped + 1, delimiter, len(rows[at]))
        names = header.header_names(rows[at], rows[at + 1 :], self._naming)
        above = text[: ends[at]].encode()
        width = max(len(rows[at]), _width(len(names), rows[at + 1 :]))
        lines_above = skipped + _lines_in(above)
        cells = tuple(rows[at][: len(names)])
        spaced = _is_spaced(text[ends[at - 1] if at else 0 : ends[at]], delimiter)
        return Dialect(delimiter, names, width, cells, lines_above, spaced), start + len(above)

    def _refuse_tie(self, samples: dict[str, list[Row]], chosen: str) -> None:
        """Two separators may each split every line evenly, and neither give more known names."""
        evenly = {
            delimiter: self._naming.matches(rows[0])
            for delimiter, rows in samples.items()
            if len(rows) > 1 and len(rows[0]) > 1
            if all(len(row) == len(rows[0]) for row in rows if any(row))
        }
        tied = [each for each, matches in evenly.items() if matches == evenly.get(chosen)]
        if len(tied) > 1:
            both = " and ".join(map(repr, tied))
            raise Unreadable(f"{both} could each be its separator; set source.delimiter")

    def _header_index(self, rows: list[Row], source: Input) -> int:
        if source.settings.skip_rows is None:
            return header.find_header(rows, self._naming)
        return next(index for index, row in enumerate(rows) if any(row))

    def _fit(self, rows: list[Row], source: Input) -> tuple[float, ...]:
        """How well a delimiter splits the sample into a table. Greater is better."""
        if not any(map(any, rows)):
            return (2,)  # nothing but this separator
        if not header.has_header(source.settings):
            wanted = len(source.positions)
            return (
                sum(wanted - source.optional_positions <= len(row) <= wanted + 1 for row in rows)
                / len(rows),
            )
        at = self._header_index(rows, source)
        top, table = rows[at], [row for row in rows[at:] if any(row)]
        regular = sum(len(row) == len(top) for row in table)
        return (1, self._naming.matches(top), regular, len(top)) if len(top) > 1 else (0,)

    def _plain_header(self, line: bytes, delimiters: str) -> Dialect | None:
        """The dialect that a first line implies, if it is beyond doubt a header."""
        if (line, delimiters) not in self._plain:
            text = decoded(line, 1)
            present = [each for each in delimiters if each in text]
            dialect = None
            if len(present) == 1 and not records.ends_in_quotes(line, present[0]):
                cells = _rows(text, present[0], 1)[0][0]
                naming = self._naming
                is_known = not naming.known or naming.matches(cells)
                if is_known and all(cells) and not header.may_be_no_header(cells):
                    names = header.header_names(cells, [], naming)
                    dialect = Dialect(
                        present[0], names, len(names), tuple(cells), 1, _is_spaced(text, present[0])
                    )
            self._plain[line, delimiters] = dialect
        return self._plain[line, delimiters]


def _refuse_stray_quote(text: str, ends: list[int], line: int, delimiter: str, width: int) -> None:
    """In the header, or above it, one would turn rows into a name or a title."""
    for start, end in pairwise([0, *ends]):
        record = text[start:end].encode()
        if b'"' in record and (breaks := _lines_in(record) - 1):
            span = pl.DataFrame({LINE: [line], stray_quotes.BREAKS: [breaks]})
            stray_quotes.refuse(record, line, span, Dialect(delimiter, ("",) * width, width))
        line += count_lines(record)


def _title_or_header(up_to_first: str, up_to_last: str) -> Unreadable:
    first, last = (_lines_in(text.encode()) for text in (up_to_first, up_to_last))
    return Unreadable(
        f"line {first} could be a title or the header, since the wider rows below it are all text. "
        f"If it is a title, set source.skip_rows to {last}. If it is the header, its rows have too "
        "many separators: for one column, set source.delimiter to a character that they lack"
    )


def _lines_in(rows: bytes) -> int:
    return count_lines(rows.rstrip(b"\r\n")) + 1


def _fits(line: bytes, dialect: Dialect) -> bool:
    return _QUOTED.sub(b"", line).count(dialect.delimiter.encode()) + 1 == dialect.width


def _is_spaced(header_line: str, delimiter: str) -> bool:
    return 0 < header_line.count(delimiter) == header_line.count(delimiter + " ")


def _rows(text: str, delimiter: str, count: int) -> tuple[list[Row], list[int]]:
    """The first records, past any number of blank lines, and where each ends."""
    start = len(text) - len(text.lstrip("\r\n"))
    found = list(islice(records.split(text[start:], delimiter), count))
    rows: list[Row] = [[records.unquoted(f.strip()).strip() for f in row] for row, _ in found]
    return rows, [start + end for _, end in found]


def _width(named: int, body: list[Row]) -> int:
    """One row that ends in a spare separator may have shifted; when all do, it is a habit."""
    rows = [row for row in body if any(row)]
    padded = sum(len(row) > named and not any(row[named:]) for row in rows)
    return max(named, header.usual_width(rows)) if padded > 0.9 * len(rows) else named
