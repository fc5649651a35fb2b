"""Tells a JSON document that wraps its rows, as `{"data": [...]}` does, from a single row."""

import json
import re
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
_CODE = re.compile(r"[0-9]|^[A-Z]+$")
_MANY_KEYS = 10


def refuse_wrapped(head: bytes, file: OpenFile) -> None:
    """Raises Unreadable, naming `source.records`, for an object that only wraps the rows."""
    document, is_alone = _first_object(head)
    paths = list(lists_of_records(document))
    tables = [(key,) for key, value in document.items() if _is_table(key, value)]
    keyed = [(key,) for key in document] if _is_keyed(document) else []
    if not (paths or tables or keyed):
        return
    namer, expectation = file.namer, file.expectation
    columns = namer.known | {mask.partition(".")[0] for mask in expectation.masked}
    if any(namer.name(path[0]) in columns for path in paths + tables + keyed):
        return
    if expectation.agreed and namer.matches(list(document)) * 2 > len(document):
        return
    says_lines = file.settings.format == "jsonl" or file.raw.name.endswith(jsonl.FORMAT.suffixes)
    is_page = len(document) == 1 and all(map(is_usual_wrapper, document))
    if (keyed or not is_page) and (says_lines or not is_alone):
        return
    if keyed:
        raise Unreadable(
            "it is a JSON object keyed by ids, not a list of records. Ask for a list, or name code "
            "that parses it in `source.reader`. To load the whole as one row, set "
            + as_setting("source.records", ".")
        )
    if tables:
        raise Unreadable(
            f"its rows, under {tables[0][0]}, are lists with no names. Ask for objects, or load "
            f"the whole as one row with {as_setting('source.records', '.')}"
        )
    raise ask_for_records("it is a JSON object with a list of records inside", document, paths)


def _is_keyed(document: dict[str, Any]) -> bool:
    """Whether it is like objects under ids, or columns under row numbers, wrapped or not."""
    objects = [value for value in document.values() if isinstance(value, dict)]
    if len(objects) < max(2, len(document)):
        return any(
            is_usual_wrapper(key) and isinstance(value, dict) and _is_keyed(value)
            for key, value in document.items()
        )
    fields = set(objects[0])
    are_alike = sum(not fields.isdisjoint(each) for each in objects) * 2 > len(objects)
    are_ids = len(document) >= _MANY_KEYS or all(map(_CODE.search, document))
    return are_alike and (are_ids or all(map(str.isdigit, fields)))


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
