"""The values of `source.format`. Each module here declares one file format, as its `FORMAT`.

Loading a feed file imports them all, so they import Polars only inside functions. A large
format keeps its code in a folder beside it, and names its functions with `plugins.lazy`.
"""

from lake_assets.reading.file_format import FileFormat, FormatDefaults
from lake_assets.reading.plugins import declared_in
from lake_assets.reading.settings import ReadSettings

FORMATS: dict[str, FileFormat] = {
    name: each for each in declared_in(__name__, "FORMAT") for name in each.names
}


def defaults_of(settings: ReadSettings) -> FormatDefaults:
    """Returns what the stated `source.format` implies, if one is stated."""
    return FORMATS[settings.format or "csv"].defaults
