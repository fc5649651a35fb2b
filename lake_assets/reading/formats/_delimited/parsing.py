"""Whole records of delimited text, parsed into text columns."""

import re

import polars as pl

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading import limits
from lake_assets.reading.chunk import with_lines
from lake_assets.reading.settings import NO_QUOTE
from lake_assets.reading.text import blank_lines, boundaries, stray_quotes
from lake_assets.reading.text.dialect import Dialect
from lake_assets.reading.text.encoding import count_lines, decoded
from lake_assets.reading.text.stray_quotes import BREAKS
from lake_assets.reading.text.syntax import COMMENT, ESCAPED_LINE_END, Syntax
from lake_assets.schema.names import LINE, PROBLEM

_LINE_END = r"\r\n|\r|\n"
_QUOTED = '"(?:[^"]|"")*"'
_WIDE = 32
_PLAIN_QUOTES = f"; if quotes are plain text, set {as_setting('source.quote', NO_QUOTE)}"
_ORDINARY_START = re.compile(rb'[0-9A-Za-w"]')


def parse(
    data: bytes, dialect: Dialect, first_line: int, may_quote: bool = True
) -> tuple[pl.DataFrame, int]:
    """The rows, with `_line` and `#problem`, and the number of the line that follows them.

    A problem does not name its line yet, since several files may have been parsed as one.
    """
    if data and not data.endswith((b"\n", b"\r")):
        data += b"\n"
    if dialect.spaced:
        data = _without_spacing(decoded(data, first_line), dialect.delimiter)
    frame, next_line = parse_regular(data, dialect, first_line, may_quote) or parse_any(
        data, dialect, first_line
    )
    if syntax := dialect.syntax:
        columns = frame.columns[: dialect.width]
        if syntax.escape and b"\xef" in data:
            breaks = _count(frame.select(columns), ESCAPED_LINE_END, literal=False)
            frame = frame.with_columns(pl.col(LINE) + breaks.cum_sum() - breaks)
            next_line += int(breaks.sum())
        frame = syntax.restore_cells(frame, columns, data)
    return _without_filler(frame, dialect), next_line


def _without_spacing(text: str, delimiter: str) -> bytes:
    pattern = rf"({boundaries.escaped(delimiter)}) ?({_QUOTED})?|(?mR:^)({_QUOTED})"
    return bytes(pl.Series([text]).str.replace_all(pattern, "$1$2$3").cast(pl.Binary).item())


def _read(data: bytes, dialect: Dialect, quoted: bool) -> pl.DataFrame:
    spare = (f"#{position}" for position in range(len(dialect.names), dialect.width))
    # An added row keeps Polars from taking data for a byte-order mark or a compressed stream.
    added = not _ORDINARY_START.match(data)
    return pl.read_csv(
        dialect.delimiter.encode() * (dialect.width - 1) + b"\n" + data if added else data,
        has_header=False,
        schema=dict.fromkeys((*dialect.names, *spare), pl.String),
        separator=dialect.delimiter,
        quote_char='"' if quoted else None,
    )[int(added) :]


def _regular_field(delimiter: str) -> str:
    return rf'(?:{_QUOTED}|[^"{boundaries.escaped(delimiter)}\r\n]*)'


def parse_regular(
    data: bytes, dialect: Dialect, first_line: int, may_quote: bool = True
) -> tuple[pl.DataFrame, int] | None:
    """As `parse`, but None unless every record is as RFC 4180 has it, and of the right width."""
    delimiter, width = dialect.delimiter, dialect.width
    quoted, returns = may_quote and b'"' in data, b"\r" in data
    if width > _WIDE and data.count(b"\n") * width > len(data):
        return None  # Polars would pad every short row
    try:
        if quoted or returns:
            text = pl.Series([data]).cast(pl.String)
            grammar = (
                rf"\A(?:{_regular_field(delimiter)}(?:{boundaries.escaped(delimiter)}|\r?\n))*\z"
            )
            if text.str.contains(grammar if quoted else r"\r(?:[^\n]|\z)").item() != quoted:
                return None
        frame = _read(data, dialect, quoted)
    except pl.exceptions.PolarsError:
        return None
    # Polars pads a short row with NULLs, so count the separators when one may be there.
    if frame.to_series(width - 1).null_count():
        separators = data.count(delimiter.encode())
        if quoted and separators != frame.height * (width - 1):
            separators -= int(_count(frame, delimiter, literal=True).sum())
        if separators != frame.height * (width - 1):
            return None
    lines = count_lines(data) if quoted else frame.height
    numbered = with_lines(frame, first_line)
    if lines != frame.height:
        breaks = _count(frame, _LINE_END, literal=False)
        numbered = numbered.with_columns(pl.col(LINE) + breaks.cum_sum() - breaks)
        stray_quotes.refuse(
            data, first_line, pl.DataFrame([numbered[LINE], breaks.alias(BREAKS)]), dialect
        )
    return numbered, first_line + lines


def _count(frame: pl.DataFrame, pattern: str, literal: bool) -> pl.Series:
    counts = pl.all().str.count_matches(pattern, literal=literal)
    return frame.select(pl.sum_horizontal(counts).cast(pl.Int64)).to_series()


def parse_any(data: bytes, dialect: Dialect, first_line: int) -> tuple[pl.DataFrame, int]:
    """Splits the records, rewrites the irregular ones, and parses the result."""
    frames, rows = [], 0
    for block in boundaries.in_small_blocks(data, dialect.delimiter):
        frames.append(_parse_any_block(block, dialect, first_line))
        first_line, rows = first_line + count_lines(block), rows + frames[-1].height
        limits.check_cells(rows, dialect.width)
    return pl.concat(frames), first_line


def _parse_any_block(data: bytes, dialect: Dialect, first_line: int) -> pl.DataFrame:
    delimiter, separator = dialect.delimiter, boundaries.escaped(dialect.delimiter)
    field, regular = boundaries.field_pattern(delimiter, r"\z"), _regular_field(delimiter)
    pattern = rf"{field}(?:{separator}{field})*(?:\r\r\n|{_LINE_END}|\z)"
    found = pl.Series([decoded(data, first_line)]).str.extract_all(pattern).explode()
    record = pl.col("record")
    lines = record.str.count_matches(_LINE_END).cast(pl.Int64)
    is_row = record.str.contains(rf"[^\s{separator}]")
    if len(dialect.names) == 1:  # a blank line may then be a NULL
        is_row |= (record != "") & ~record.str.starts_with(COMMENT)
    table = (
        found.to_frame("record")
        .with_columns((first_line + lines.cum_sum() - lines).alias(LINE))
        .filter(is_row)
        .with_columns(record.str.strip_chars_end("\r\n"))
        .with_columns(
            record.str.count_matches(_LINE_END).alias(BREAKS),
            regular=record.str.contains(rf"\A{regular}(?:{separator}{regular})*\z"),
            fields=record.str.replace_all('"[^"]*"', "").str.count_matches(separator) + 1,
        )
    )
    limits.check_cells(table.height, dialect.width)
    texts, problems = table["record"], pl.Series(PROBLEM, dtype=pl.String).clear(table.height)
    odd = (~table["regular"] | (table["fields"] != dialect.width)).arg_true()
    if len(odd):
        mended = [_mend(text, line, dialect) for text, line in table[odd, :2].iter_rows()]
        texts = texts.scatter(odd, pl.Series([text for text, _ in mended], dtype=pl.String))
        problems = problems.scatter(odd, pl.Series([why for _, why in mended], dtype=pl.String))
    stray_quotes.refuse(data, first_line, table.select(LINE, BREAKS), dialect)
    frame = _read((texts + "\n").str.join().item().encode(), dialect, quoted=True)
    return frame.hstack([table[LINE], problems])


def _mend(record: str, line: int, dialect: Dialect) -> tuple[str, str | None]:
    """The record as regular text, or an empty one and what is wrong."""
    delimiter, named = dialect.delimiter, len(dialect.names)
    nothing = delimiter * (dialect.width - 1)
    if not record.strip(delimiter + " \t"):
        return nothing, None
    cells = []
    for field in next(boundaries.split(record, delimiter))[0]:
        if not field.startswith('"'):
            cells.append('"' + field.replace('"', '""') + '"' if field else "")
        elif boundaries.is_well_quoted(field.rstrip(" ")):
            cells.append(field.rstrip(" "))
        # One that runs over lines was closed only by the opening quote of some later field.
        elif "\n" in field or "\r" in field or '"' not in field[1:].replace('""', ""):
            remedy = _remedy(record, dialect) or _PLAIN_QUOTES
            raise Unreadable(f"line {line} opens a quote that never closes{remedy}")
        else:
            remedy = _remedy(record, dialect) or _PLAIN_QUOTES
            return nothing, f"a quoted field has text after its closing quote{remedy}"
    if not named <= len(cells) <= dialect.width:
        return nothing, _wrong_width(len(cells), named) + _remedy(record, dialect)
    return delimiter.join(cells) + delimiter * (dialect.width - len(cells)), None


def _remedy(record: str, dialect: Dialect) -> str:
    """A clause that names the setting which a bad record seems to need, or nothing."""
    syntax, separator = dialect.syntax or Syntax(dialect.delimiter), dialect.delimiter
    # Only the first line: a quote that never closes takes in others.
    line, escaped = record[: limits.SAMPLE_BYTES].partition("\n")[0], boundaries.escaped(separator)
    if not syntax.escape and re.search(rf'\\["{escaped}]', line):
        return "; if a backslash escapes, set " + as_setting("source.escape", "\\")
    if not syntax.comment and line.startswith("#"):
        return "; if it is a comment, set " + as_setting("source.comment", "#")
    if syntax.quote == '"' and re.search(rf"(?:^|{escaped})'[^']*{escaped}[^']*'", line):
        return "; if apostrophes quote, set " + as_setting("source.quote", "'")
    return ""


def _wrong_width(found: int, expected: int) -> str:
    return f"the row has {found} field{'s' * (found != 1)}, not {expected}"


def _is_empty(name: str) -> pl.Expr:
    return pl.col(name).str.strip_chars().fill_null("") == ""


def _without_filler(frame: pl.DataFrame, dialect: Dialect) -> pl.DataFrame:
    """Drops empty rows and spare fields. A value in one, or a second header, is a bad row."""
    names = dialect.names
    spare = frame.columns[len(names) : dialect.width]
    first = frame.to_series(0)
    if first.null_count() or (first < "!").any():
        empty = pl.all_horizontal(map(_is_empty, (*names, *spare)))
        if dialect.width == 1:
            empty &= pl.col(names[0]).ne_missing("")  # written as "", so it is a value
        is_blank = frame.select(empty & pl.col(PROBLEM).is_null()).to_series()
        if len(names) > 1:
            frame = frame.filter(~is_blank)
        else:
            is_row = frame.to_series(0).ne_missing(COMMENT)
            frame = frame.filter(is_row)
            frame = blank_lines.settled(frame, is_blank.filter(is_row), dialect.blank_lines)
    faults = []
    for position, name in reversed(list(enumerate(spare, len(names) + 1))):
        problem = _wrong_width(dialect.width, len(names))
        if dialect.has_unnamed:
            setting = as_setting(f"columns.column_{position}.required", False)
            problem = f"field {position} has a value and no name; to load it, set {setting}"
        faults.append(pl.when(~_is_empty(name)).then(pl.lit(problem)))
    if len(dialect.header) > 1 and (first == dialect.header[0]).any():
        same = (pl.col(name) == cell for name, cell in zip(names, dialect.header, strict=True))
        faults.append(pl.when(pl.all_horizontal(same)).then(pl.lit("the row repeats the header")))
    if not faults:
        return frame
    frame = frame.with_columns(pl.coalesce(PROBLEM, *faults)).drop(spare)
    is_good = pl.col(PROBLEM).is_null()
    return frame.with_columns(pl.when(is_good).then(pl.col(name)) for name in names)
