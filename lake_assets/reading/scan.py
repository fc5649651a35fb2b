"""Reads inputs as typed blocks, and hands each block to the caller's work."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading.blocks.large_input import read_large
from lake_assets.reading.blocks.small_inputs import SmallInputs
from lake_assets.reading.file_reader import FileReader
from lake_assets.reading.inference.type_choice import InferenceContext
from lake_assets.reading.inputs import Expectation, Input, RawFile
from lake_assets.reading.outputs import BlockWork, Scan
from lake_assets.reading.path_columns import path_columns
from lake_assets.reading.settings import ReadSettings
from lake_assets.reading.thread_pool import WORKERS, BoundedPool
from lake_assets.schema.dtypes import polars_schema
from lake_assets.schema.names import PROBLEM

T = TypeVar("T")
_NO_EXPECTATION = Expectation()


def scan(
    inputs: Sequence[Input],
    expectation: Expectation,
    prepare: Callable[[Mapping[str, str]], BlockWork[T]],
    needed: Callable[[str], bool] | None = None,
    workers: int = WORKERS,
) -> Scan[T]:
    """Returns what each input holds, and the results of the work on its blocks.

    Every readable input ends in exactly one group. `prepare` returns a group's work, and is called
    again when a later block proves a guessed type wrong. Columns that are not `needed` count as
    text, and are left as the format gives them.
    """

    def context_for(source: Input) -> InferenceContext:
        return InferenceContext(expectation, source.settings, needed)

    reader, readings, groups = FileReader(expectation), {}, []
    with ThreadPoolExecutor(workers, "lake-block") as threads:
        pool = BoundedPool(threads, workers)
        small = SmallInputs(reader, context_for, prepare, pool)
        for source in inputs:
            if not small.take(source):
                readings[source.id], group = read_large(
                    source, reader, context_for(source), prepare, pool
                )
                groups += [group] if group else []
        groups += small.finish()
    readings |= small.readings
    return Scan({source.id: readings[source.id] for source in inputs}, tuple(groups))


def local_input(path: str | Path, settings: ReadSettings | None = None, id: int = 1) -> Input:
    """Returns the input for one file on this machine."""
    path = Path(path)
    file = RawFile(path.name, path.stat().st_size, lambda: path.open("rb"))
    settings = settings or ReadSettings()
    return Input(id, (file,), settings, partitions=path_columns(path.name, settings.name))


def read_frame(
    input: Input,
    expectation: Expectation = _NO_EXPECTATION,
    needed: Callable[[str], bool] | None = None,
) -> pl.DataFrame:
    """The data columns of a whole input. Raises Unreadable, also for a bad row."""
    result = scan([input], expectation, lambda _: lambda block: block, needed)
    reading = result.readings[input.id]
    if reading.unreadable:
        raise Unreadable(reading.unreadable)
    if not (blocks := result.groups[0].results):
        return pl.DataFrame(schema=polars_schema(reading.read_as))
    frame = pl.concat(blocks)
    if problem := frame[PROBLEM].first(ignore_nulls=True):
        raise Unreadable(str(problem))
    return frame.select(list(reading.read_as))
