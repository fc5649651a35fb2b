"""What a released version stored must open whole in every later one.

`ledger_format_1.json` was written by format 1. Never write it again: add a file for a new format.
"""

import json
import zlib
from pathlib import Path

import pytest

STORED = json.loads(Path(__file__).with_name("ledger_format_1.json").read_text())


def log_of(box, feed):
    box.feed(feed)
    return box.context(feed).log


def packed(record):
    return zlib.compress(json.dumps([record]).encode())


@pytest.mark.parametrize("with_snapshot", [False, True])
def test_a_format_1_ledger_opens(box, with_snapshot):
    ledger = box.services().ledger
    for number, entry in enumerate(STORED["entries"], 1):
        ledger.append("f", number, packed(entry))
    if with_snapshot:
        ledger.save_snapshot("f", packed(STORED["snapshot"]))
    state = log_of(box, "f").state
    assert [(d.file, d.state, d.loaded, d.quarantined) for d in state.deliveries.values()] == [
        ("1.csv", "loaded", 2, 1),
        ("2.csv", "duplicate", 0, 0),
        ("3.csv", "loaded", 1, 0),
        ("4.csv", "held", 0, 0),
    ]
    assert state.schema.stored == {"id": "bigint", "amount": "double", "login": "string"}
    assert state.renames == {"amt": "amount"}
    assert state.deliveries[3].decisions[0].action == "approve"
    assert [file.bounds["id"] for file in state.curated] == [(1, 2), (1, 1)]


def test_nothing_that_format_1_stored_is_dropped(box):
    ledger = box.services().ledger
    for number, entry in enumerate(STORED["entries"], 1):
        ledger.append("old", number, packed(entry))
    old, new = log_of(box, "old"), log_of(box, "new")
    for _, entry in old.since(0):
        new.commit(entry)
    written = [json.loads(zlib.decompress(body))[0] for _, body in ledger.entries("new")]
    assert cut_to(written, STORED["entries"]) == STORED["entries"]


def cut_to(value, model):
    """Without the keys that `model` lacks: a default may be written out or left unsaid."""
    if isinstance(model, dict):
        return {key: cut_to(value[key], part) for key, part in model.items()}
    if isinstance(model, list):
        return [cut_to(*pair) for pair in zip(value, model, strict=True)]
    return value
