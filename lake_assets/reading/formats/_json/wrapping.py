"""Tells a JSON document that wraps its rows, as `{"data": [...]}` does, from a single row."""

import json
from typing import Any

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading import limits
from lake_assets.reading.file_format import OpenFile
from lake_assets.reading.formats import jsonl
from lake_assets.reading.formats._records.advice import (
    ask_for_records,
    is_usual_wrapper,
    lists_of_records,
)

_DECODER = json.JSONDecoder(strict=False)


def refuse_wrapped(head: bytes, file: OpenFile) -> None:
    """Raises Unreadable, naming `source.records`, for an object that only wraps the rows."""
    document, is_alone = _first_object(head)
    paths = list(lists_of_records(document))
    tables = [(key,) for key, value in document.items() if _is_table(key, value)]
    if not (paths or tables):
        return
    namer, expectation = file.namer, file.expectation
    columns = namer.known | {mask.partition(".")[0] for mask in expectation.masked}
    if any(namer.name(path[0]) in columns for path in paths + tables):
        return
    if expectation.agreed and namer.matches(list(document)) * 2 > len(document):
        return
    says_lines = file.settings.format == "jsonl" or file.raw.name.endswith(jsonl.FORMAT.suffixes)
    is_page = len(document) == 1 and all(map(is_usual_wrapper, document))
    if not is_page and (says_lines or not is_alone):
        return
    if tables:
        raise Unreadable(
            f"its rows, under {tables[0][0]}, are lists with no names. Ask for objects, or load "
            f"the whole as one row with {as_setting('source.records', '.')}"
        )
    raise ask_for_records("it is a JSON object with a list of records inside", document, paths)


def _is_table(key: str, value: Any) -> bool:
    """Whether it is rows written as lists, as in `{"data": [[1, 2]]}`."""
    return is_usual_wrapper(key) and isinstance(value, list) and set(map(type, value)) == {list}


def _first_object(head: bytes) -> tuple[dict[str, Any], bool]:
    """Returns as much of the first object as the sample has, and whether no other follows."""
    sample = head[: limits.SAMPLE_BYTES].decode(errors="ignore").strip()
    if not sample.startswith("{"):
        return {}, False
    try:
        document, end = _DECODER.raw_decode(sample)
        return document, end == len(sample)
    except ValueError:
        if len(head) < limits.SAMPLE_BYTES:
            return {}, False
    from pydantic_core import from_json

    try:
        return from_json(sample, allow_partial=True), True
    except ValueError:
        return {}, False
