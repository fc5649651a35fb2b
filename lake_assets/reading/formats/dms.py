"""What AWS Database Migration Service writes: CSV with no header, or Parquet."""

from dataclasses import replace

from lake_assets.reading.file_format import FormatDefaults
from lake_assets.reading.formats import csv

_DEFAULTS = FormatDefaults(header=False, delimiter=",", null_values=("NULL",), has_operations=True)

FORMAT = replace(
    csv.FORMAT, names=("dms",), suffixes=(), defaults=_DEFAULTS, allows_binary=True, serdes=()
)
