"""The zip archive that an xlsx or ods file is."""

import zipfile
import zlib
from typing import BinaryIO

from lake_assets.reading import limits

DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, KeyError)


def checked_archive(stream: BinaryIO, size: int) -> zipfile.ZipFile:
    """Opens the archive. Raises Unreadable if it would unpack to too much."""
    archive = zipfile.ZipFile(stream)
    unpacked = sum(member.file_size for member in archive.infolist())
    limits.check_unpacked(unpacked, size)
    limits.check_workbook(unpacked)
    return archive
