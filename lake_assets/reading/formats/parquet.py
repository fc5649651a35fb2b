"""Apache Parquet."""

from lake_assets.reading.file_format import FileFormat, Serde
from lake_assets.reading.plugins import lazy

_READER = "lake_assets.reading.formats._parquet.reader"


def _recognise(head: bytes) -> bool:
    # Text after these four letters makes them the start of a header.
    return head.startswith(b"PAR1") and not b" " <= head[4:5] <= b"~"


_HIVE = "org.apache.hadoop.hive.ql.io.parquet"
_SERDE = Serde(
    f"{_HIVE}.serde.ParquetHiveSerDe",
    "parquet",
    {"serialization.format": "1"},
    stored_as="PARQUET",
    input_format=f"{_HIVE}.MapredParquetInputFormat",
    output_format=f"{_HIVE}.MapredParquetOutputFormat",
)

FORMAT = FileFormat(
    names=("parquet",),
    suffixes=(".parquet",),
    recognise=_recognise,
    binary=True,
    read=lazy(f"{_READER}:read"),
    split=lazy(f"{_READER}:split"),
    written_names=lazy(f"{_READER}:written_names"),
    serdes=(_SERDE,),
)
