"""What the chunks of one input add up to."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading.blocks.assembly import numbered
from lake_assets.reading.chunk import Chunk, with_lines
from lake_assets.reading.inference.casting import ChunkCaster, profile_of
from lake_assets.reading.inference.type_choice import (
    InferenceContext,
    TypeChoice,
    choose_types,
    read_as,
)
from lake_assets.reading.inputs import Expectation, Input
from lake_assets.reading.outputs import Layout, Reading


@dataclass(slots=True)
class InputTotals:
    """The row count, layout, trailers and first fault of an input, so far."""

    rows: int = 0
    layout: Layout | None = None
    trailers: list[pl.DataFrame] = field(default_factory=list)
    unreadable: Unreadable | None = None
    nulled: Counter[str] = field(default_factory=Counter)

    def add(self, later: "InputTotals") -> None:
        self.rows += later.rows
        self.layout = self.layout or later.layout
        if self.layout and later.layout and later.layout.quoted:
            self.layout = replace(self.layout, quoted=True)
        self.trailers += later.trailers
        self.nulled += later.nulled
        self.unreadable = self.unreadable or later.unreadable

    def counting(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Keeps the reader's refusal apart from whatever the caller's work may raise."""
        try:
            for chunk in chunks:
                trailers = [] if chunk.trailer is None else [chunk.trailer]
                self.add(InputTotals(chunk.frame.height, chunk.layout, trailers))
                self.nulled.update(*chunk.nulled.values())
                yield chunk
        except Unreadable as error:
            self.unreadable = error.with_traceback(None)

    def reading(
        self, source: Input, choices: Mapping[str, TypeChoice], context: InferenceContext
    ) -> Reading:
        if self.rows and not choices:
            return Reading(unreadable="none of its records is a valid JSON object with a field")
        try:
            trailer = (
                self._typed(pl.concat(self.trailers), source, context) if self.trailers else None
            )
        except Unreadable as error:
            return Reading(unreadable=f"in its trailer, {error}")
        columns = tuple(choice.column for choice in choices.values())
        nulled = {name: each.nulled for name, each in choices.items() if each.nulled} | self.nulled
        reading = Reading(columns, read_as(choices), self.rows, self.layout, trailer, nulled=nulled)
        if (manifest := source.manifest) is None:
            return reading
        with suppress(Unreadable):  # values that could be read two ways stay text
            manifest = self._typed(manifest, source, context) if manifest.height else manifest
        return replace(reading, manifest=manifest)

    def _typed(self, texts: pl.DataFrame, source: Input, context: InferenceContext) -> pl.DataFrame:
        """Control totals are often padded with zeros, so digits count as numbers here."""
        context = InferenceContext(
            Expectation(secretive=context.expectation.secretive), context.settings
        )
        unpadded = pl.all().str.replace(r"^\s*\+?(-?)0*([0-9][0-9.,]*)$", "$1$2")
        texts = texts.with_columns(unpadded)
        chunk = numbered(Chunk(with_lines(texts, 1), Layout("csv")), source, 1)
        profile = profile_of(chunk, context)[source.id]
        choices = choose_types(
            {name: profile[name]._replace(ambiguous=None) for name in texts.columns}, context
        )
        return ChunkCaster(chunk, choices, context).block().select(texts.columns)
