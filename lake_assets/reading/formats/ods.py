"""OpenDocument spreadsheets, as LibreOffice writes them."""

import re

from lake_assets.reading.file_format import FileFormat
from lake_assets.reading.plugins import lazy

# The name of a zip's first member is at a fixed place, even in a file that is cut short.
_FIRST_MEMBER = re.compile(
    rb"PK\x03\x04.{26}(?:mimetype|META-INF/|Configurations2/|Thumbnails/|manifest\.rdf"
    rb"|(?:content|styles|meta|settings)\.xml)",
    re.DOTALL,
)


def _recognise(head: bytes) -> bool:
    if not _FIRST_MEMBER.match(head):
        return False
    if b"vnd.oasis.opendocument." in head:
        return b"vnd.oasis.opendocument.spreadsheet" in head
    return b"mimetype" in head and b"content.xml" in head  # the type itself was compressed


FORMAT = FileFormat(
    names=("ods",),
    recognise=_recognise,
    binary=True,
    read=lazy("lake_assets.reading.formats._workbooks.reader:read_ods"),
    allows_trailer=True,
)
