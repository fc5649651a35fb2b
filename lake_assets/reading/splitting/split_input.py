"""One input, read as splits by tasks that may each be on another machine."""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import polars as pl

from lake_assets.errors import FileChanged, Unreadable
from lake_assets.escaping import one_line
from lake_assets.reading.blocks.assembly import chunks_of
from lake_assets.reading.blocks.large_input import (
    choices_for,
    extend_profile,
    profile_every_value,
    try_types,
    types_hold,
)
from lake_assets.reading.blocks.totals import InputTotals
from lake_assets.reading.chunk import Chunk
from lake_assets.reading.file_reader import FileReader
from lake_assets.reading.inference.column_stats import Profile, merge, uncounted
from lake_assets.reading.inference.type_choice import InferenceContext, choose_types
from lake_assets.reading.inputs import Expectation, Input
from lake_assets.reading.outputs import BlockWork, Reading
from lake_assets.reading.splitting.split_points import Map
from lake_assets.reading.thread_pool import WORKERS, BoundedPool
from lake_assets.schema.names import ROW

T = TypeVar("T")


@dataclass(frozen=True)
class Split:
    """The part of an input that one task reads: some sections of a file, or some whole files."""

    source: Input
    context: InferenceContext
    rows_before: int = 0
    rows: int = 0

    def count(self) -> tuple[InputTotals, Profile]:
        totals = InputTotals()
        with closing(self._read()) as chunks:
            return totals, extend_profile({}, totals.counting(chunks), self.context)

    def survey(self) -> Profile:
        return profile_every_value({}, self._chunks(), self.context)

    def try_types(self, profile: Profile, work: BlockWork[T]) -> tuple[Profile, list[T] | None]:
        """The profile after this split, and the work's results if the types held throughout."""
        with ThreadPoolExecutor(WORKERS, "lake-block") as threads:
            return try_types(
                self._chunks(), profile, self.context, lambda _: work, BoundedPool(threads)
            )

    def _read(self) -> Generator[Chunk]:
        return chunks_of(self.source, FileReader(self.context.expectation), self.context)

    def _chunks(self) -> Iterator[Chunk]:
        totals = InputTotals()
        with closing(self._read()) as chunks:
            for chunk in totals.counting(chunks):
                yield replace(chunk, frame=chunk.frame.with_columns(pl.col(ROW) + self.rows_before))
        if totals.unreadable or totals.rows != self.rows:
            raise FileChanged(
                f"{one_line(self.source.files[0].name)} changed while it was being read"
            )


class SplitInput:
    """An input's splits, which are read again until the guessed types hold, as in `read_large`."""

    def __init__(
        self, source: Input, splits: Sequence[Split], counts: Sequence[tuple[InputTotals, Profile]]
    ) -> None:
        self._source, self._context, self._tally = source, splits[0].context, InputTotals()
        self.profile: Profile = reduce(merge, (profile for _, profile in counts), {})
        self.splits = []
        for split, (totals, _) in zip(splits, counts, strict=True):
            if totals.unreadable and len(split.source.files) == 1 < len(source.files):
                name = one_line(split.source.files[0].name)
                totals.unreadable = Unreadable(f"{name}: {totals.unreadable}")
            self.splits.append(replace(split, rows_before=self._tally.rows, rows=totals.rows))
            self._tally.add(totals)

    def reading(self, run: Map) -> Reading:
        """Returns what the input holds, by the profile so far."""
        if self._tally.unreadable:
            return Reading.refused(self._tally.unreadable)
        if choices_for(self.profile, self._context) is None:
            self.profile = reduce(merge, run(Split.survey, self.splits), self.profile)
        try:
            return self._tally.reading(
                self._source, choose_types(self.profile, self._context), self._context
            )
        except Unreadable as error:
            return Reading.refused(error)

    def results(self, attempts: Sequence[tuple[Profile, list[T] | None]]) -> list[T] | None:
        """None if the splits' attempts changed the types, and so are void."""
        choices = choose_types(self.profile, self._context)
        self.profile = reduce(merge, (profile for profile, _ in attempts), uncounted(self.profile))
        if any(some is None for _, some in attempts) or not types_hold(
            choices, self.profile, self._context
        ):
            return None
        return [result for _, some in attempts for result in some or ()]


def count_splits(
    inputs: Sequence[tuple[Input, Sequence[Input]]], expectation: Expectation, run: Map
) -> dict[int, SplitInput]:
    """Takes each input with its splits, and finds their row numbers and likely types."""
    splits = [
        [Split(part, InferenceContext(expectation, source.settings)) for part in parts]
        for source, parts in inputs
    ]
    counts = iter(run(Split.count, [split for some in splits for split in some]))
    return {
        source.id: SplitInput(source, some, [next(counts) for _ in some])
        for (source, _), some in zip(inputs, splits, strict=True)
    }
