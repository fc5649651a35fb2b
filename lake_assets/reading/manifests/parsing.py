"""Reads a manifest: CSV, JSON, `key=value` lines, or what `md5sum` writes."""

import io
import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import polars as pl

from lake_assets.errors import Unreadable, as_setting
from lake_assets.reading import limits
from lake_assets.reading.column_names import normalised_names
from lake_assets.reading.inputs import Input, RawFile
from lake_assets.reading.scan import read_frame
from lake_assets.reading.settings import ReadSettings
from lake_assets.reading.text.encoding import as_utf8
from lake_assets.reading.unpacking.unpacker import Unpacker

_PAIR = re.compile(r"([^\W\d][\w .-]{0,99})[=:](.*)")
_CHECKSUM_LINE = re.compile(r"([0-9a-fA-F]{32,128})(?:\s+\*?(.+))?")
_TAGGED_CHECKSUM_LINE = re.compile(r"[\w-]+ ?\((.+)\) ?= ?([0-9a-fA-F]{32,128})")
_CHECKSUM = re.compile(r"[0-9a-fA-F]{32}")


def read_manifests(source: Input, beside: RawFile | None) -> list[bytes]:
    """Returns the manifest that is `beside` an input, or else any that are inside it."""
    raw = beside or source.files[0]
    with raw.open() as stream, Unpacker(raw, stream, source.settings) as unpacker:
        return unpacker.as_manifest() if beside else unpacker.manifests()


def as_table(manifests: Sequence[bytes], settings: ReadSettings) -> pl.DataFrame:
    """Returns their records, with every value as text."""
    try:
        return pl.concat((_parse(data, settings) for data in manifests), how="diagonal")
    except Unreadable as error:
        raise Unreadable(f"its manifest cannot be read: {error}") from None


def _parse(data: bytes, settings: ReadSettings) -> pl.DataFrame:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = b"".join(as_utf8(iter([data]), settings.encoding)).decode(errors="replace")
    lines = [line for line in map(str.strip, text.splitlines()) if line and line[0] != "#"]
    if not lines:
        return pl.DataFrame()
    if lines[0].startswith(("{", "[")):
        return _table([_flat(record) for record in _json_records(text)])
    if lines[0].startswith("<"):
        raise Unreadable(
            "it is XML; ask for it as CSV, JSON or `key=value` lines, or to only wait for it, set "
            + as_setting("source.checksum", "none")
        )
    if all(sums := [_CHECKSUM_LINE.fullmatch(line) for line in lines]):
        return _table([{"checksum": line[1], "file": line[2]} for line in sums if line])
    if all(sums := [_TAGGED_CHECKSUM_LINE.fullmatch(line) for line in lines]):
        return _table([{"checksum": line[2], "file": line[1]} for line in sums if line])
    if all(pairs := [_PAIR.fullmatch(line) for line in lines]):
        return _table(_paired_records([(pair[1], pair[2]) for pair in pairs if pair]))
    if _CHECKSUM.search(lines[0]):  # it would become a column's name, and go unchecked
        raise Unreadable(
            "it states a checksum, but has no header to name its fields; to check none, set "
            + as_setting("source.checksum", "none")
        )
    data = "\n".join(line for line in text.splitlines() if not line.startswith("#")).encode()
    file = RawFile("manifest.csv", len(data), partial(io.BytesIO, data))
    source = Input(0, (file,), ReadSettings(header=True))
    return read_frame(source, needed=lambda name: False)


def _paired_records(pairs: Sequence[tuple[str, str]]) -> list[dict[str, Any]]:
    """A key that comes again starts the next record."""
    records: list[dict[str, Any]] = [{}]
    for key, value in pairs:
        if key in records[-1]:
            records.append({})
        records[-1][key] = value.strip().strip('"') or None
    return records


def _json_records(text: str) -> list[dict[str, Any]]:
    """An object with one list of objects gives a record for each, with its own fields repeated."""
    try:
        value = json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        raise Unreadable("it is not valid JSON") from None
    if _is_records(value):
        return list(value)
    if not isinstance(value, dict):
        raise Unreadable("it is neither a JSON object nor a list of them")
    lists = [key for key, field in value.items() if _is_records(field)]
    if len(lists) != 1:
        return [value]
    records = value.pop(lists[0])
    return [value | record for record in records]


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """Returns the fields of inner objects as the record's own, so that a checksum there is seen."""
    flat, fields = {}, list(reversed(record.items()))
    while fields:
        key, value = fields.pop()
        if isinstance(value, dict):
            fields += [(f"{key[-100:]}_{name}", inner) for name, inner in reversed(value.items())]
        else:
            flat[key] = value
    return flat


def _is_records(value: Any) -> bool:
    return bool(value) and isinstance(value, list) and all(isinstance(v, dict) for v in value)


def _table(records: Sequence[dict[str, Any]]) -> pl.DataFrame:
    def text(value: Any) -> str | None:
        return value if value is None or isinstance(value, str) else json.dumps(value)

    keys = list(dict.fromkeys(key for record in records for key in record))
    limits.check_columns(len(keys))
    limits.check_cells(len(records), len(keys))
    return pl.DataFrame(
        pl.Series(name, [text(record.get(key)) for record in records], pl.String)
        for key, name in zip(keys, normalised_names(keys), strict=True)
    )
