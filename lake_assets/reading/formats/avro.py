"""Apache Avro container files."""

from lake_assets.reading.file_format import FileFormat, Serde
from lake_assets.reading.plugins import lazy

_HIVE = "org.apache.hadoop.hive.ql.io.avro"
_SERDE = Serde(
    "org.apache.hadoop.hive.serde2.avro.AvroSerDe",
    "avro",
    stored_as="AVRO",
    input_format=f"{_HIVE}.AvroContainerInputFormat",
    output_format=f"{_HIVE}.AvroContainerOutputFormat",
)

FORMAT = FileFormat(
    names=("avro",),
    suffixes=(".avro",),
    recognise=lambda head: head.startswith(b"Obj\x01"),
    binary=True,
    read=lazy("lake_assets.reading.formats._avro.reader:read"),
    serdes=(_SERDE,),
)
