"""One input, read as shares by tasks that may each be on another machine."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import polars as pl

from lake_assets.errors import FileChanged, Unreadable
from lake_assets.escaping import one_line
from lake_assets.reading.batches import chunks_of
from lake_assets.reading.chunk import Chunk
from lake_assets.reading.cutting import Map
from lake_assets.reading.evidence import Profile, merge
from lake_assets.reading.lane import WORKERS, Lane
from lake_assets.reading.large import attempt, holds, learn, plans_for, surveyed
from lake_assets.reading.model import BlockWork, Expectation, Input, Reading
from lake_assets.reading.plan import Rules, decide
from lake_assets.reading.sections import SectionFormats
from lake_assets.reading.tally import Tally
from lake_assets.schema.names import ROW

T = TypeVar("T")


@dataclass(frozen=True)
class Share:
    source: Input
    rules: Rules
    rows_before: int = 0
    rows: int = 0

    def count(self) -> tuple[Tally, Profile]:
        tally = Tally()
        with closing(chunks_of(self.source, SectionFormats(self.rules.expectation))) as chunks:
            return tally, learn({}, tally.counting(chunks), self.rules)

    def survey(self) -> Profile:
        return surveyed({}, self._chunks(), self.rules)

    def attempt(self, profile: Profile, work: BlockWork[T]) -> tuple[Profile, list[T] | None]:
        """The profile after this share, and the work's results if the types held throughout."""
        with ThreadPoolExecutor(WORKERS, "lake-block") as pool:
            return attempt(self._chunks(), profile, self.rules, lambda _: work, Lane(pool))

    def _chunks(self) -> Iterator[Chunk]:
        tally = Tally()
        with closing(chunks_of(self.source, SectionFormats(self.rules.expectation))) as chunks:
            for chunk in tally.counting(chunks):
                yield replace(chunk, frame=chunk.frame.with_columns(pl.col(ROW) + self.rows_before))
        if tally.unreadable or tally.rows != self.rows:
            raise FileChanged(
                f"{one_line(self.source.files[0].name)} changed while it was being read"
            )


class SharedInput:
    """As `read_large`: types are guessed, and the shares are read again until the guess holds."""

    def __init__(
        self, source: Input, shares: Sequence[Share], counts: Sequence[tuple[Tally, Profile]]
    ) -> None:
        self._source, self._rules, self._tally = source, shares[0].rules, Tally()
        self.profile: Profile = reduce(merge, (profile for _, profile in counts), {})
        self.shares = []
        for share, (tally, _) in zip(shares, counts, strict=True):
            if tally.unreadable and len(share.source.files) == 1 < len(source.files):
                tally.unreadable = f"{one_line(share.source.files[0].name)}: {tally.unreadable}"
            self.shares.append(replace(share, rows_before=self._tally.rows, rows=tally.rows))
            self._tally.add(tally)

    def reading(self, run: Map) -> Reading:
        """By the evidence so far."""
        if self._tally.unreadable:
            return Reading(unreadable=self._tally.unreadable)
        if plans_for(self.profile, self._rules) is None:
            self.profile = reduce(merge, run(Share.survey, self.shares), self.profile)
        try:
            return self._tally.reading(self._source, decide(self.profile, self._rules), self._rules)
        except Unreadable as error:
            return Reading(unreadable=str(error))

    def results(self, attempts: Sequence[tuple[Profile, list[T] | None]]) -> list[T] | None:
        """None if the shares' attempts changed the types, and so are void."""
        plans = decide(self.profile, self._rules)
        self.profile = reduce(merge, (profile for profile, _ in attempts), self.profile)
        if any(some is None for _, some in attempts) or not holds(plans, self.profile, self._rules):
            return None
        return [result for _, some in attempts for result in some or ()]


def counted(
    inputs: Sequence[tuple[Input, Sequence[Input]]], expectation: Expectation, run: Map
) -> dict[int, SharedInput]:
    """Takes each input with its shares, and finds their row numbers and likely types."""
    shares = [
        [Share(part, Rules(expectation, source.settings)) for part in parts]
        for source, parts in inputs
    ]
    counts = iter(run(Share.count, [share for some in shares for share in some]))
    return {
        source.id: SharedInput(source, some, [next(counts) for _ in some])
        for (source, _), some in zip(inputs, shares, strict=True)
    }
