"""What the chunks of one input add up to."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading.batches import numbered
from lake_assets.reading.casting import Typing, profile_of
from lake_assets.reading.chunk import Chunk, with_lines
from lake_assets.reading.model import Expectation, Input, Layout, Reading
from lake_assets.reading.plan import Plan, Rules, decide, read_as


@dataclass(slots=True)
class Tally:
    rows: int = 0
    layout: Layout | None = None
    trailers: list[pl.DataFrame] = field(default_factory=list)
    unreadable: str | None = None

    def add(self, later: "Tally") -> None:
        self.rows += later.rows
        self.layout = self.layout or later.layout
        if self.layout and later.layout and later.layout.quoted:
            self.layout = replace(self.layout, quoted=True)
        self.trailers += later.trailers
        self.unreadable = self.unreadable or later.unreadable

    def counting(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Keeps the reader's refusal apart from whatever the caller's work may raise."""
        try:
            for chunk in chunks:
                trailers = [] if chunk.trailer is None else [chunk.trailer]
                self.add(Tally(chunk.frame.height, chunk.layout, trailers))
                yield chunk
        except Unreadable as error:
            self.unreadable = str(error)

    def reading(self, source: Input, plans: Mapping[str, Plan], rules: Rules) -> Reading:
        if self.rows and not plans:
            return Reading(unreadable="none of its records is a valid JSON object with a field")
        try:
            trailer = self._typed_trailer(source, rules) if self.trailers else None
        except Unreadable as error:
            return Reading(unreadable=f"in its trailer, {error}")
        columns = tuple(plan.column for plan in plans.values())
        return Reading(columns, read_as(plans), self.rows, self.layout, trailer)

    def _typed_trailer(self, source: Input, rules: Rules) -> pl.DataFrame:
        """Control totals are often padded with zeros, so digits count as numbers here."""
        rules = Rules(Expectation(secretive=rules.expectation.secretive), rules.settings)
        unpadded = pl.all().str.replace(r"^\s*\+?(-?)0*([0-9][0-9.,]*)$", "$1$2")
        texts = pl.concat(self.trailers).with_columns(unpadded)
        chunk = numbered(Chunk(with_lines(texts, 1), Layout("csv")), source, 1)
        profile = profile_of(chunk, rules)[source.id]
        plans = decide({name: profile[name]._replace(doubt=None) for name in texts.columns}, rules)
        return Typing(chunk, plans, rules).block().select(texts.columns)
