"""Tells a stray quote, which swallows the rows below it, from a cell of several lines.

Both are valid CSV. The difference is that with a stray quote, the record's lines are rows.
"""

import polars as pl

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading import limits
from lake_assets.reading.settings import NO_QUOTE
from lake_assets.reading.text import boundaries
from lake_assets.reading.text.dialect import Dialect
from lake_assets.reading.text.encoding import count_lines
from lake_assets.schema.names import LINE

BREAKS = "breaks"
_ADVICE = (
    "and those lines look like rows. If the quote is stray, ask the sender to mend it; "
    f"if quotes are plain text, set {as_setting('source.quote', NO_QUOTE)}; "
    f"if such cells are real, set {as_setting('source.multiline', True)}"
)


def is_refusal(cause: str) -> bool:
    """Whether this module gave the cause, in which case `multiline` would let the file through."""
    return cause.endswith(_ADVICE)


def refuse(data: bytes, first_line: int, spans: pl.DataFrame, dialect: Dialect) -> None:
    """Raises Unreadable for the first record that has two or more rows in it, and little else.

    `spans` has each record's first `_line`, and the `breaks` inside it.
    """
    spans = spans.filter(pl.col(BREAKS) > 0)
    if dialect.multiline or len(dialect.names) < 2 or spans.is_empty():
        return
    line, breaks = spans.top_k(1, by=BREAKS).select(LINE, BREAKS).row(0)
    limits.check_record_parts(breaks, "lines", line)
    for block in boundaries.in_small_blocks(data, dialect.delimiter):
        following = first_line + count_lines(block)
        inside = spans.filter(pl.col(LINE).is_between(first_line, following, closed="left"))
        if inside.height:
            _refuse_in_block(block, first_line, inside, dialect)
        first_line = following


def _refuse_in_block(data: bytes, first_line: int, spans: pl.DataFrame, dialect: Dialect) -> None:
    whole = pl.Series([data]).cast(pl.String)
    if b"\r" in data:
        whole = whole.str.replace_all(r"\r\n?", "\n")
    start = pl.col(LINE) - first_line
    lines = spans.with_columns(at=pl.int_ranges(start, start + pl.col(BREAKS) + 1)).explode("at")
    lines = lines.with_columns(text=whole.str.split("\n").explode().gather(lines["at"]))
    found = _swallowing(lines.filter(pl.col("text") != ""), dialect)
    if found.height:
        line, breaks = found.select(LINE, BREAKS).row(0)
        taken = f"the next {breaks:,} lines" if breaks > 1 else "the next line"
        raise Unreadable(f"line {line} opens a quote that joins it to {taken}, {_ADVICE}")


def _swallowing(lines: pl.DataFrame, dialect: Dialect) -> pl.DataFrame:
    """The records of which at least two lines, and at least half, are rows."""
    separator = boundaries.escaped(dialect.delimiter)
    # Only a line with enough separators can be a row, and that is quick to see.
    separators = pl.col("text").str.count_matches(dialect.delimiter, literal=True)
    rows = (
        lines.with_columns(lines=pl.len().over(LINE))
        .filter(separators >= len(dialect.names) - 1)
        .filter(pl.col(LINE).is_duplicated())
        .filter(_is_row(dialect))
        .with_columns(
            numbered=pl.col("text").str.contains(rf"^[0-9]+{separator}"),
            worded=pl.col("text").str.contains(rf"^[\p{{L}} .-]+{separator}"),
        )
        .group_by(LINE, BREAKS, "lines", maintain_order=True)
        .agg(pl.len(), pl.col("numbered").first(), pl.col("worded").last())
    )
    # `7,"High Street` above `Oslo,Norway"` is one row: the second line has no id.
    is_unlike = (pl.col("len") == 2) & pl.col("numbered") & pl.col("worded")
    return rows.filter(pl.col("len") >= 2, 2 * pl.col("len") >= pl.col("lines"), ~is_unlike)


def _is_row(dialect: Dialect) -> pl.Expr:
    """Whether a line has the file's width, and is neither prose nor text with escaped quotes."""
    separator, text = boundaries.escaped(dialect.delimiter), pl.col("text")
    bare = text.str.replace_all(rf'(^|{separator})"(?:[^"]|"")*"', "${1}_")
    fields = bare.str.count_matches(dialect.delimiter, literal=True) + 1
    is_row = fields.is_between(len(dialect.names), dialect.width)
    is_row &= ~bare.str.contains(rf'[^{separator}"]""[^{separator}]')
    # In prose a space or the end of the line follows every comma.
    return is_row if dialect.spaced else is_row & bare.str.contains(rf"{separator}[^ ]")
