"""Excel workbooks. Only the content tells, since senders also name CSV files `.xlsx`."""

from lake_assets.reading.file_format import FileFormat
from lake_assets.reading.plugins import lazy

_READER = "lake_assets.reading.formats._xlsx.reader"

FORMAT = FileFormat(
    names=("xlsx",),
    # Any zip archive or old Office file, so that the refusal can say what to send instead.
    recognise=lambda head: head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")),
    fallback=True,
    binary=True,
    read=lazy(f"{_READER}:read"),
    allows_trailer=True,
)
