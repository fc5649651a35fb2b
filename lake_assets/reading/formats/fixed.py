"""Fixed-width text: each column has its own characters of every line, given by its `at`."""

from lake_assets.reading.file_format import FileFormat, FormatDefaults
from lake_assets.reading.formats._fixed.guessing import looks_fixed
from lake_assets.reading.plugins import lazy

_READER = "lake_assets.reading.formats._fixed.reader"

FORMAT = FileFormat(
    names=("fixed",),
    recognise=looks_fixed,
    fallback=True,
    read=lazy(f"{_READER}:read"),
    split=lazy(f"{_READER}:split"),
    line_based=True,
    allows_trailer=True,
    defaults=FormatDefaults(header=False),
)
