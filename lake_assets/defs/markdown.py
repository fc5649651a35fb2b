"""Tables for the UI, in which a partner's text stays text."""

import re
from collections.abc import Iterable, Sequence

import dagster as dg

LONGEST_CELL = 300


def markdown_table(
    headers: Sequence[str], rows: Iterable[Sequence[object]]
) -> dg.MarkdownMetadataValue:
    head, *body = ("| " + " | ".join(map(_as_text, row)) + " |" for row in (headers, *rows))
    return dg.MetadataValue.md("\n".join([head, "|" + " --- |" * len(headers), *body]))


def _as_text(value: object) -> str:
    text = "" if value is None else " ".join(str(value)[:LONGEST_CELL].split())
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)
