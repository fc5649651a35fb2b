"""Excel 97-2003 workbooks. Only the content tells, since senders also name text files `.xls`."""

from lake_assets.reading.file_format import FileFormat
from lake_assets.reading.plugins import lazy

FORMAT = FileFormat(
    names=("xls",),
    # Any old Office file. An xlsx with a password is one too, and the refusal says so.
    recognise=lambda head: head.startswith(b"\xd0\xcf\x11\xe0"),
    binary=True,
    read=lazy("lake_assets.reading.formats._workbooks.reader:read_xls"),
    allows_trailer=True,
)
