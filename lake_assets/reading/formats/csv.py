"""Delimited text with any separator. Text that no other format claims is read as this."""

from lake_assets.reading.file_format import FileFormat, Serde
from lake_assets.reading.plugins import lazy

_READER = "lake_assets.reading.formats._delimited.reader"
_HIVE = "org.apache.hadoop.hive.serde2"
_QUOTING = {"quoteChar": '"', "escapeChar": "\\"}

FORMAT = FileFormat(
    names=("csv",),
    suffixes=(".csv", ".psv", ".txt", ".dat"),
    read=lazy(f"{_READER}:read"),
    split=lazy(f"{_READER}:split"),
    line_based=True,
    allows_trailer=True,
    written_names=lazy(f"{_READER}:written_names"),
    serdes=(
        Serde(f"{_HIVE}.lazy.LazySimpleSerDe", "csv", delimiter_option="field.delim"),
        Serde(f"{_HIVE}.OpenCSVSerde", "csv", _QUOTING, "separatorChar", quoted=True),
    ),
)
