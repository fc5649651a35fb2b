"""Reads files, as senders save them, into typed blocks of rows. `scan.scan` is the entry point.

A file passes through these in turn:

- `file_reader` opens it, unwraps its `containers/` and detects its format.
- `formats/` parses it into chunks, with `text/` for what several text formats share.
- `blocks/` joins or cuts the chunks into blocks.
- `inference/` chooses each column's type, and casts to it.

For Spark, `splitting/` first divides a large input among tasks.

Loading a feed file imports `settings` and `formats`, so neither may import Polars.
"""
