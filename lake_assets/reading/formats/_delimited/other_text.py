"""Refuses text that the usual separators would misread: it has another one, or is no table."""

import re
from collections import Counter
from collections.abc import Sequence

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading import limits
from lake_assets.reading.settings import WHITESPACE
from lake_assets.reading.text import cells

_LINES = 30
_TITLE_LINES = 4
_WORDS_IN_A_NAME = 10
_TIMESTAMP = re.compile(r"[0-9]{1,4}[-/.]\w{1,3}[-/.][0-9]{1,4} [0-9]{1,2}:[0-9:.]+\S*( \w{1,4})?")
_QUOTED = re.compile(r'"[^"]*"')
# Leaves out the symbols that names and numbers are written with.
_SYMBOLS = re.compile(r"""(?:[^\w \r\n"'()\[\]./%$€£°&+?=\-\u0300-\u1dff]|þ(?!\w))+""")
_RARE_IN_VALUES = re.compile(r"[\^~¦§¬\x01-\x08\x1c-\x1f]|\|")
_MARKUP = re.compile(r"\s*<(?:[!?]|[A-Za-z][\w:-]*(?:\s+[\w:-]+=[^<>]*)?/?>\s*(?:<|$))")
_NOT_IN_A_NAME = re.compile(
    r"^(?:[-{<@!/*=]|%\w|\[\w+\]\s*\S|\[[a-z]+\]$|#[#!]|# \w+ \w)|[{}=;]"
    r"|\w: \S|\w[*+~^|:]\S*[*+~^|:]|\w \w+ \w+ \w+[.!]$"
)
_LOG_LINE = re.compile(
    rf"{cells.TIME_OF_DAY.pattern}|^\W?(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL)[]:\s]+\w+\W+\w"
)
_SQL = re.compile(
    r"(?is)(?:\s|--[^\n]*|/\*.*?\*/;?)*+(?:insert into \S+\s*(?:\(|values\b)"
    r"|create (?:or replace )?table (?:if not exists )?\S+\s*\(|set \w+ ?=|pragma \w+ ?="
    r"|(?:drop table|create database) [^\n,;]+;|(?:begin(?: transaction)?|use \S+);\s*\n)"
)
_SQL_CHARACTERS = 4096
_PHRASE = re.compile(r"\w:? [^\W\d]")
_ONE_COLUMN = f"If it is one column, set {as_setting('source.delimiter', ',')}"


def is_markup(text: str) -> bool:
    return bool(_MARKUP.match(text, 0, limits.MAX_NAME_LENGTH))


def refuse_markup(text: str) -> None:
    if is_markup(text):
        raise Unreadable(
            "it is HTML or other markup, not a table. A failed download often leaves such a page; "
            "ask the sender for the data"
        )


def is_sql(text: str) -> bool:
    return bool(_SQL.match(text, 0, _SQL_CHARACTERS))


def refuse_sql(text: str) -> None:
    if is_sql(text):
        raise _no_table("SQL")


def refuse_message(line: str, header: cells.Row) -> None:
    """Raises Unreadable if a file's only line reads like `No data today`, and not like names."""
    is_sentence = len(header) == 1 or line.count(", ") == len(header) - 1
    if is_sentence and _PHRASE.search(line) and not cells.has_common_names(header):
        raise _no_table("a message")


def is_in_apostrophes(header: cells.Row) -> bool:
    return all(len(cell) > 2 and cell[0] == cell[-1] == "'" for cell in header)


def refuse_log(header: cells.Row) -> None:
    """Raises Unreadable if what would name the columns is a line of a log."""
    first = header[0][: limits.MAX_NAME_LENGTH]
    if _LOG_LINE.search(first) and not cells.VALUE.fullmatch(first):
        raise _no_table("a log")


def refuse_prose(header: cells.Row) -> None:
    """Raises Unreadable if what would name the only column is a line of code or of prose."""
    if len(header) == 1 and not cells.looks_like_data(header):
        name = header[0][: limits.MAX_NAME_LENGTH]
        is_long = len(name.split()) > _WORDS_IN_A_NAME and "?" not in header[0]
        if is_long or _NOT_IN_A_NAME.search(name):
            raise _no_table("free text")


def _no_table(kind: str) -> Unreadable:
    return Unreadable(
        f"it looks like {kind}, not a table; `source.reader` can name code that parses it. "
        f"If it is a table with a header, set {as_setting('source.header', True)}"
    )


def longer_delimiter(line: str, delimiter: str) -> str | None:
    """Returns the run of symbols, such as `|@|`, that every `delimiter` of a header is part of."""
    line = _QUOTED.sub("_", line)
    runs = Counter(run for run in _SYMBOLS.findall(line) if delimiter in run)
    for run, count in runs.most_common(1):
        is_whole = line.count(run) * run.count(delimiter) == line.count(delimiter)
        is_blank_column = not run.strip(",;\t") or line.endswith(run)
        is_mark = run == run[::-1] or (delimiter == "|" and count > 1)
        if is_whole and is_mark and run != delimiter and not is_blank_column:
            return run
    return None


def refuse_other_delimiter(text: str, delimiter: str, has_header: bool) -> None:
    """Raises Unreadable if something other than `delimiter` splits the first lines evenly."""
    first_lines = _QUOTED.sub("_", text[: limits.SAMPLE_BYTES // 8]).split("\n", 4 * _LINES)
    lines = [
        part for line in first_lines[: 4 * _LINES] for part in line.split("\r") if part.strip()
    ]
    lines = lines[:_LINES]
    for top, line in enumerate(lines[:_TITLE_LINES]):
        table = lines[top:]
        if delimiter in line:
            found = longer_delimiter(line, delimiter)
            candidates = [found] if found else []
        else:
            runs = Counter(_SYMBOLS.findall(line)).most_common()
            candidates = [run for run, _ in runs if run.strip(",;\t") and run in line[:-1]]
        if top:  # the lines above may be a title, or the header of one column
            candidates = [run for run in candidates if _RARE_IN_VALUES.search(run)]
        for run in candidates:
            fields = line.split(run)
            is_header = not cells.looks_like_data(fields) and not cells.looks_like_data([line])
            is_table = len(table) > 1 or (not top and _RARE_IN_VALUES.search(run))
            if (
                is_table
                and (is_header or not has_header)
                and _is_even([r.count(run) for r in table])
            ):
                raise Unreadable("its fields have an unusual separator", {"delimiter": run})
        if delimiter in line:
            if _is_even([row.count(delimiter) for row in table]):
                return
        elif not top or _are_names(line.split()):
            _refuse_spaces([row.split() for row in table], has_header)


def _is_even(counts: Sequence[int]) -> bool:
    """Whether nearly all lines have as many as the first. The last may be a trailer, or cut."""
    counts = counts[:-1] if len(counts) > 3 else counts
    return counts.count(counts[0]) >= 0.9 * len(counts)


def _are_names(words: cells.Row) -> bool:
    return cells.has_common_names(words) and not cells.looks_like_data(words)


def _refuse_spaces(rows: Sequence[cells.Row], has_header: bool) -> None:
    header, *body = rows
    if len(header) < 2 or not body or (has_header and cells.looks_like_data(header)):
        return
    are_all_names = all(map(cells.is_common_name, header))
    values = cells.value_columns(body)
    if not _is_even([len(row) for row in rows]):
        are_several = len(header) > 2 or are_all_names
        # Free text in the last field makes some rows longer.
        if not (are_several and values and all(len(row) >= len(header) for row in body)):
            return
    elif all(_TIMESTAMP.fullmatch(" ".join(row)) for row in body):
        if not are_all_names:  # `seen at` names one column, and `date time` may name two
            return
    elif len(values) == len(header) or (values and are_all_names) or not has_header:
        raise Unreadable("its fields are separated by spaces", {"delimiter": WHITESPACE})
    # `Full name` above `Ann Lee` is one column.
    is_phrase = not cells.is_common_name(header[0]) or header[0].lower() in ("first", "last")
    if len(header) == 2 and is_phrase and cells.is_common_name(header[1]) and not values:
        return
    raise Unreadable(
        "its fields may be separated by spaces. If they are, set "
        f"{as_setting('source.delimiter', WHITESPACE)}. {_ONE_COLUMN}"
    )
