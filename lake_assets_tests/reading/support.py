"""Files in memory, and what a scan makes of them."""

import io
from dataclasses import dataclass

import polars as pl

from lake_assets.config.read_options import ReadOptions
from lake_assets.reading.inputs import Expectation, Input, RawFile
from lake_assets.reading.outputs import Reading
from lake_assets.reading.scan import scan


def raw(content, name="file.csv"):
    data = content.encode() if isinstance(content, str) else content
    return RawFile(name, len(data), lambda: io.BytesIO(data))


def source(content, name="file.csv", id=1, positions=(), partitions=None, **settings):
    return Input(id, (raw(content, name),), ReadOptions(**settings), positions, partitions or {})


@dataclass
class Result:
    reading: Reading
    frame: pl.DataFrame

    @property
    def types(self):
        return {column.name: column.type for column in self.reading.columns}

    @property
    def rows(self):
        assert self.reading.unreadable is None
        return self.frame.select(list(self.reading.read_as)).rows() if self.frame.height else []

    @property
    def problems(self):
        return self.frame["#problem"].drop_nulls().to_list()

    def __getitem__(self, name):
        assert self.reading.unreadable is None
        return self.frame[name].to_list()


def read_all(inputs, needed=None, **expected):
    result = scan(inputs, Expectation(**expected), lambda _: lambda block: block, needed)
    frames = {}
    for group in result.groups:
        for id in group.ids:
            assert id not in frames
            assert result.readings[id].read_as == group.read_as
            blocks = [block.filter(pl.col("_delivery") == id) for block in group.results]
            frames[id] = pl.concat(blocks) if blocks else pl.DataFrame()
    for id, reading in result.readings.items():
        assert (id in frames) == (reading.unreadable is None)
        assert reading.unreadable or reading.rows == frames[id].height
    return {
        id: Result(each, frames.get(id, pl.DataFrame())) for id, each in result.readings.items()
    }


def read(content, name="file.csv", **options):
    expected = {key: options.pop(key) for key in Expectation.__slots__ if key in options}
    return read_all([source(content, name, **options)], **expected)[1]


def refusal(content, name="file.csv", **options):
    message = read(content, name, **options).reading.unreadable
    assert message
    return message
