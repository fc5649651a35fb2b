"""Small inputs: parsed many at a time, yet each typed by its own values alone."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Generic, TypeVar

import polars as pl

from lake_assets.errors import Unreadable
from lake_assets.reading import batches, limits
from lake_assets.reading.casting import Typing, profile_of
from lake_assets.reading.chunk import Chunk
from lake_assets.reading.evidence import Evidence
from lake_assets.reading.formats import Body, Formats
from lake_assets.reading.lane import Lane
from lake_assets.reading.model import BlockWork, Group, Input, Reading
from lake_assets.reading.plan import Plan, Rules, casts, decide, read_as
from lake_assets.reading.tally import Tally
from lake_assets.schema.names import DELIVERY

T = TypeVar("T")
Member = tuple[Input, Chunk | Body]


@dataclass(slots=True)
class _OpenGroup(Generic[T]):
    work: BlockWork[T]
    ids: list[int] = field(default_factory=list)
    results: list[Future[T]] = field(default_factory=list)


class SmallInputs(Generic[T]):
    def __init__(
        self,
        formats: Formats,
        rules_for: Callable[[Input], Rules],
        prepare: Callable[[Mapping[str, str]], BlockWork[T]],
        lane: Lane,
    ) -> None:
        self.readings: dict[int, Reading] = {}
        self._formats, self._rules_for, self._prepare, self._lane = (
            formats,
            rules_for,
            prepare,
            lane,
        )
        self._waiting: dict[Hashable, list[Member]] = {}
        self._waiting_bytes = 0
        self._groups: dict[tuple[tuple[str, str], ...], _OpenGroup[T]] = {}

    def take(self, source: Input) -> bool:
        """False for an input that must be read alone."""
        if len(source.files) != 1 or source.files[0].size >= limits.SMALL_FILE_BYTES:
            return False
        try:
            with closing(self._formats.read(source.files[0], source)) as reader:
                parts = list(islice(reader, 2))
        except Unreadable as error:
            self.readings[source.id] = Reading(unreadable=str(error))
            return True
        if len(parts) != 1:
            return False
        if isinstance(part := parts[0], Body):
            if not batches.can_be_joined(part):
                return False
            shape: Hashable = part.dialect
            self._waiting_bytes += len(part.data)
        else:
            shape = part.shape
            self._waiting_bytes += part.size
        key = (shape, source.settings, tuple(source.partitions))
        self._waiting.setdefault(key, []).append((source, part))
        if self._waiting_bytes >= limits.BLOCK_BYTES:
            self._flush()
        return True

    def finish(self) -> list[Group[T]]:
        self._flush()
        return [
            Group(tuple(group.ids), dict(types), tuple(each.result() for each in group.results))
            for types, group in self._groups.items()
        ]

    def _flush(self) -> None:
        while self._waiting:
            self._read_together(self._waiting.pop(next(iter(self._waiting))))
        self._waiting_bytes = 0

    def _read_together(self, members: Sequence[Member]) -> None:
        sources, parts = zip(*members, strict=True)
        try:
            chunk = batches.joined(sources, parts)
        except Unreadable as error:
            if len(members) == 1:
                self.readings[sources[0].id] = Reading(unreadable=str(error))
            else:
                self._read_together(members[: len(members) // 2])
                self._read_together(members[len(members) // 2 :])
            return
        rules = self._rules_for(sources[0])
        for plans, ids in self._sort_by_types(members, chunk, rules):
            types = tuple(read_as(plans).items())
            if types not in self._groups:
                self._groups[types] = _OpenGroup(self._prepare(dict(types)))
            group = self._groups[types]
            group.ids += ids
            frame = chunk.frame
            if len(ids) < len(members):
                frame = frame.filter(pl.col(DELIVERY).is_in(ids))
            if frame.height:
                task = partial(_work_on, replace(chunk, frame=frame), plans, rules, group.work)
                group.results.append(self._lane.submit(task))

    def _sort_by_types(
        self, members: Sequence[Member], chunk: Chunk, rules: Rules
    ) -> list[tuple[dict[str, Plan], list[int]]]:
        profiles, blank = profile_of(chunk, rules), dict.fromkeys(chunk.names, Evidence())
        rows = dict(chunk.frame[DELIVERY].value_counts().iter_rows())
        alike: dict[Hashable, tuple[dict[str, Plan], list[int]]] = {}
        for source, part in members:
            try:
                plans = decide(profiles.get(source.id, blank), rules)
            except Unreadable as error:
                self.readings[source.id] = Reading(unreadable=str(error))
                continue
            trailers = [] if part.trailer is None else [part.trailer]
            tally = Tally(rows.get(source.id, 0), part.layout, trailers)
            self.readings[source.id] = reading = tally.reading(source, plans, rules)
            if not reading.unreadable:
                alike.setdefault(casts(plans), (plans, []))[1].append(source.id)
        return list(alike.values())


def _work_on(chunk: Chunk, plans: Mapping[str, Plan], rules: Rules, work: BlockWork[T]) -> T:
    return work(Typing(chunk, plans, rules).block())
