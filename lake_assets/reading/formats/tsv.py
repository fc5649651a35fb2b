"""Tab-separated text."""

from dataclasses import replace

from lake_assets.reading.file_format import FormatDefaults
from lake_assets.reading.formats import csv

FORMAT = replace(
    csv.FORMAT,
    names=("tsv",),
    suffixes=(".tsv",),
    defaults=FormatDefaults(delimiter="\t"),
    serdes=(),
)
