"""Tells fixed-width text by its look, and guesses its columns. A guess is advice, never used."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from lake_assets.schema.names import normalise

_SAMPLE_BYTES = 64 << 10
_SAMPLE_LINES = 200
_SHORTEST_PACKED = 8
_USUAL_SEPARATORS = ",;\t|"
_SEPARATORS = _USUAL_SEPARATORS + "^~\x01\x1f"
_PADDING = re.compile(r"\S {2,}\S")
_DATA = re.compile(r"\S {2,}\S|\d{5}|^\s*\d")
_NAME = re.compile(r"[^\W\d][^\d@]*\d{0,2}")
_CONTROL_WORD = re.compile(r"HEADER|HDR|TRAILER|TRL|TLR|FOOTER|EOF")
_WORD = re.compile(r'"[^"]*"|\S+')
_RULE = re.compile(r"[-=+ ]+")

Span = tuple[int, int]
"""The first and last character, counted from 1."""


@dataclass(frozen=True)
class GuessedLayout:
    """What a sample suggests, spelled as in a feed file."""

    source: dict[str, Any]
    """Settings under `source`: `format`, and any of `header`, `header_record` and `trailer`."""
    columns: dict[str, str]
    """Each column's `at`. Fields that touch, as two numbers may, come out as one."""


def looks_fixed(head: bytes) -> bool:
    """Whether text is laid out by position, and is neither delimited nor one named column."""
    top = head[:1024].partition(b"\n")[0].decode(errors="replace")
    starts_with_data = _DATA.search(top) is not None
    if top.lstrip().startswith(("{", "[", "<")) or (
        not starts_with_data and any(mark in top for mark in _USUAL_SEPARATORS)
    ):
        return False
    if not (lines := _sample(head)):
        return False
    body = lines[1:-1] if len(lines) > 3 else lines[1:] or lines
    is_even = len(set(map(len, body))) == 1
    is_padded = 2 * sum(map(bool, map(_PADDING.search, body))) >= len(body)
    is_aligned = len(_spans(body)) > 1
    if any(_is_separator(mark, body, is_even and is_padded) for mark in _SEPARATORS):
        return False
    if len(set(map(len, lines))) > 1 and _is_spaced_table(lines):
        return False
    if not starts_with_data:  # it may name one column, so the rest must leave no doubt
        return is_even and is_padded and is_aligned and len(body) > 1
    if len(lines) == 1:
        return is_padded and any(map(str.isdigit, top))
    is_packed = is_even and len(body[0]) >= _SHORTEST_PACKED
    return is_packed or (is_aligned and (is_padded or _PADDING.search(top) is not None))


def guess_layout(head: bytes, tail: bytes | None = None, names: bool = True) -> GuessedLayout:
    """Returns the likely layout of UTF-8 text, from its start and, if that is not all, its end.

    Without `names`, no text of the file becomes a column's name.
    """
    lines = _sample(head) or [" "]
    if tail is not None or len(head) <= _SAMPLE_BYTES:
        last = (tail or head).rstrip(b"\r\n\x1a").splitlines()[-1:]
        lines[-1:] = [line.decode(errors="replace") for line in last] or lines[-1:]
    source: dict[str, Any] = {"format": "fixed"}
    middle = lines[1:-1]
    for setting, index in (("header_record", 0), ("trailer", -1)):
        if middle and (tag := _control_tag(lines[index], middle)):
            whole = f"1-{len(lines.pop(index).rstrip())}"
            source[setting] = {"match": f"^{tag}", "columns": {"record": whole}}
    top, *rows = [line for line in lines if not is_rule(line)] or lines
    if "header_record" in source or not (named := _named_spans(top, rows)):
        named = [("", span) for span in _spans(lines, by_content=True) or [(1, 1)]]
    else:
        source["header"] = True
    columns: dict[str, str] = {}
    for position, (name, (first, final)) in enumerate(named, 1):
        is_usable = names and name and name not in columns
        columns[name if is_usable else f"column_{position}"] = f"{first}-{final}"
    return GuessedLayout(source, columns)


def is_rule(line: str) -> bool:
    """Whether a line only underlines a header."""
    return _RULE.fullmatch(line) is not None and not line.isspace()


def _sample(head: bytes) -> list[str]:
    lines = head[:_SAMPLE_BYTES].splitlines()
    if len(head) > _SAMPLE_BYTES and len(lines) > 1:
        del lines[-1]  # it may be cut
    return [line.decode(errors="replace") for line in lines if line.strip(b" \x1a")][:_SAMPLE_LINES]


def _is_separator(mark: str, lines: Sequence[str], are_padded: bool) -> bool:
    """In padded lines a separator keeps its place, unlike the comma in `SMITH, JO`."""
    places = [line.find(mark) for line in lines if mark in line]
    wanders = are_padded and mark == "," and len(set(places)) > 1
    return 4 * len(places) >= 3 * len(lines) and not wanders


def _is_spaced_table(lines: Sequence[str]) -> bool:
    """Whether every line has a word for each name in the first, as with `delimiter: whitespace`."""
    names = lines[0].split()
    counts = {len(_WORD.findall(line)) for line in lines}
    return len(names) > 1 and counts == {len(names)} and all(map(_NAME.fullmatch, names))


def _control_tag(line: str, rows: Sequence[str]) -> str | None:
    """Returns what marks a first or last line off from the rows, if anything does."""
    if (word := _CONTROL_WORD.match(line)) and not any(row.startswith(word[0]) for row in rows):
        return word[0]
    marks = {row[0] for row in rows}
    is_typed = len(marks) == 1 and len(rows) > 1 and line[0] not in marks
    return line[0] if is_typed and line[0].isalnum() and re.search(r"\d{3}", line) else None


def _spans(lines: Sequence[str], by_content: bool = False) -> list[Span]:
    """Divides lines where all are blank and, with `by_content`, where digits meet letters."""
    width = max(map(len, lines))
    places = ["".join(each) for each in zip(*(line.ljust(width) for line in lines), strict=True)]
    runs = [run.span() for run in re.finditer("x+", "".join("x "[p.isspace()] for p in places))]
    starts = [0] if runs else []
    for (_, end), (start, _) in pairwise(runs):
        beside = (places[end - 1] + places[start]).replace(" ", "")
        if by_content and start == end + 1 and " " in places[start] and beside.isalpha():
            continue  # between the words of one value
        # The blanks belong to the field whose values vary in length beside them.
        is_right_aligned = " " in places[start] and " " not in places[end - 1]
        starts.append(end if is_right_aligned else start)
    if by_content:
        starts += [at for at in range(1, width) if _kind_changes(places[at - 1], places[at])]
    return [(start + 1, end) for start, end in pairwise([*sorted(set(starts)), width])]


def _kind_changes(left: str, right: str) -> bool:
    if left.isdigit():
        return right.isalpha()
    return right.isdigit() and left.replace(" ", "").isalpha()


def _named_spans(top: str, rows: Sequence[str]) -> list[tuple[str, Span]]:
    """Returns the columns that a first line names; none if it may be a row."""
    named: list[tuple[str, Span]] = []
    for first, last in _spans([top, *rows]):
        cell = top[first - 1 : last].strip()
        if cell and not _NAME.fullmatch(cell):
            return []
        if cell or not named:
            named.append((normalise(cell), (first, last)))
        else:  # a space inside every value of the column before
            named[-1] = named[-1][0], (named[-1][1][0], last)
    has_numbers = any(
        all(re.search(r"\d", row[first - 1 : last]) for row in rows) for _, (first, last) in named
    )
    return named if rows and has_numbers else []
