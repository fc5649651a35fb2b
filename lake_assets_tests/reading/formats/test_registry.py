"""A format or a container is added as one module, to a copy of the package."""

import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import lake_assets

TOY_FORMAT = '''
"""A line that says WORDS, then one word a line."""

from lake_assets.reading.file_format import FileFormat


def _read(file):
    import polars as pl

    from lake_assets.reading.chunk import Chunk, with_lines
    from lake_assets.reading.outputs import Layout

    words = b"".join(file.pieces).decode().splitlines()[1:]
    yield Chunk(with_lines(pl.DataFrame({"word": words}), first_line=2), Layout("words"))


FORMAT = FileFormat(
    names=("words",),
    suffixes=(".words",),
    recognise=lambda head: head.startswith(b"WORDS"),
    read=_read,
)
'''
TOY_CONTAINER = """
import io

from lake_assets.reading.containers import Wrapper


def _open(stream, settings):
    return io.BytesIO(stream.read()[3:]), ()


CONTAINER = Wrapper((".toy",), lambda head: head.startswith(b"TOY"), _open)
"""


def python(*arguments, cwd=None):
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_format_and_a_container_are_each_one_new_module(box, tmp_path_factory, monkeypatch):
    copy = tmp_path_factory.mktemp("source")
    shutil.copytree(Path(lake_assets.__file__).parent, copy / "lake_assets")
    (copy / "lake_assets/reading/formats/words.py").write_text(TOY_FORMAT)
    (copy / "lake_assets/reading/containers/toy.py").write_text(TOY_CONTAINER)
    monkeypatch.setenv("PYTHONPATH", str(copy))
    box.feed("stated", "source: {format: words}")
    box.drop("stated/a.txt", "-\na,b\n")
    box.feed("detected")
    box.drop("detected/by_content.txt", "WORDS\nc,d\n")
    box.drop("detected/by_suffix.words.gz", gzip.compress(b"-\ne,f\n"))
    box.drop("detected/nested.toy", b"TOY" + gzip.compress(b"WORDS\ng,h\n"))
    python("-m", "lake_assets", "run", cwd=box.root)
    assert box.rows("stated", "word") == [("a,b",)]
    assert sorted(box.rows("detected", "word")) == [("c,d",), ("e,f",), ("g,h",)]


def test_the_schema_lists_the_formats_without_importing_their_libraries():
    script = """
import sys
from lake_assets.config.read_options import ReadOptions
from lake_assets.reading.formats import FORMATS
assert ReadOptions.model_json_schema()["properties"]["format"]["anyOf"][0]["enum"] == [*FORMATS]
print(sorted({"polars", "pyarrow", "numpy", "fastexcel"} & set(sys.modules)))
"""
    assert python("-c", script) == "[]\n"
