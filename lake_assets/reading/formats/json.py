"""A JSON array, or objects in a row. Senders mix these up with JSON Lines, so both read both."""

from dataclasses import replace

from lake_assets.reading.formats import jsonl

FORMAT = replace(jsonl.FORMAT, names=("json",), suffixes=(".json",), line_based=False, serdes=())
