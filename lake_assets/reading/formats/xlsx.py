"""Excel workbooks. Only the content tells, since senders also name CSV files `.xlsx`."""

import re

from lake_assets.reading.file_format import FileFormat
from lake_assets.reading.plugins import lazy

# The name of a zip's first member is at a fixed place, even in a file that is cut short.
_FIRST_MEMBER = re.compile(
    rb"PK\x03\x04.{26}/?(?:\[Content_Types\]\.xml|\[trash\]"
    rb"|(?:_rels|docProps|docMetadata|customXml|xl)[/\\])",
    re.DOTALL | re.IGNORECASE,
)
_OWN_PART = re.compile(rb"xl[/\\](?:work(?:book|sheets)|sharedStrings|styles)", re.IGNORECASE)
_OTHER_PART = re.compile(rb"word/document|ppt/presentation")


def _recognise(head: bytes) -> bool:
    """Word's and PowerPoint's files start alike. In a large file, the sheets may follow `head`."""
    if not _FIRST_MEMBER.match(head):
        return False
    return bool(_OWN_PART.search(head)) or not _OTHER_PART.search(head)


FORMAT = FileFormat(
    names=("xlsx",),
    recognise=_recognise,
    binary=True,
    read=lazy("lake_assets.reading.formats._workbooks.reader:read_xlsx"),
    allows_trailer=True,
)
