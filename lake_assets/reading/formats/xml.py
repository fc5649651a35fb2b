"""XML: the elements at `source.records` are the rows."""

import codecs
import re

from lake_assets.reading.file_format import FileFormat
from lake_assets.reading.plugins import lazy

UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
# A lone `<name>` may be a header, such as `<TICKER>,<DATE>`, so a tag must follow it or end it.
_START = re.compile(
    r"\s*<(?:\?xml|!--|!DOCTYPE|([^\W\d][\w.:-]*)(?:\s+[\w.:-]+\s*=|\s*/>|\s*>\s*<(?=[\s\S]*/)))"
)


def _recognise(head: bytes) -> bool:
    encoding = "utf-16" if head.startswith(UTF16_MARKS) else "utf-8"
    return bool(_START.match(head[:4096].decode(encoding, errors="ignore")))


FORMAT = FileFormat(
    names=("xml",),
    suffixes=(".xml",),
    recognise=_recognise,
    read=lazy("lake_assets.reading.formats._xml.reader:read"),
)
