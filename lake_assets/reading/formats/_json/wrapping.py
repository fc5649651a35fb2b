"""Tells a JSON document that wraps its rows, as `{"data": [...]}` does, from a single row."""

import json
from typing import Any

from lake_assets.reading import limits
from lake_assets.reading.file_format import OpenFile
from lake_assets.reading.formats import jsonl
from lake_assets.reading.formats._records.advice import ask_for_records, lists_of_records

_DECODER = json.JSONDecoder(strict=False)


def refuse_wrapped(head: bytes, file: OpenFile) -> None:
    """Raises Unreadable, naming `source.records`, for an object that only wraps the rows."""
    document, is_alone = _first_object(head)
    if not (paths := list(lists_of_records(document))):
        return
    namer, expectation = file.namer, file.expectation
    columns = namer.known | {mask.partition(".")[0] for mask in expectation.masked}
    if any(namer.name(path[0]) in columns for path in paths):
        return
    if expectation.agreed and namer.matches(list(document)) * 2 > len(document):
        return
    says_lines = file.settings.format == "jsonl" or file.raw.name.endswith(jsonl.FORMAT.suffixes)
    if len(document) == 1 or (is_alone and not says_lines):
        raise ask_for_records("it is a JSON object with a list of records inside", document, paths)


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
