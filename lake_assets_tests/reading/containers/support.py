"""Makes archives, and reads bytes as a delivered file."""

import io
import tarfile
import zipfile
from functools import partial

import pytest

from lake_assets.config.read_options import ReadOptions
from lake_assets.errors import Unreadable
from lake_assets.reading.inputs import Input, RawFile
from lake_assets.reading.scan import read_frame

CSV = b"id,item\n1,walnut\n2,pecan\n"
ROWS = [(1, "walnut"), (2, "pecan")]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return out.getvalue()


def tarred(files, compression=""):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=f"w:{compression}") as archive:
        for name, data in files.items():
            entry = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return out.getvalue()


def rows(data, name="delivery", **settings):
    file = RawFile(name, len(data), partial(io.BytesIO, data))
    return read_frame(Input(1, (file,), ReadOptions(**settings))).rows()


def refusal(data, **settings):
    with pytest.raises(Unreadable) as raised:
        rows(data, **settings)
    assert "walnut" not in str(raised.value)
    return str(raised.value)
