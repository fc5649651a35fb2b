"""Reads inputs as typed blocks, and hands each block to the caller's work."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Generic, TypeVar

import polars as pl

from lake_assets.config.reading import ReadSettings
from lake_assets.errors import FileChanged, Unreadable
from lake_assets.reading import batches, limits
from lake_assets.reading.casting import Typing, profile_of
from lake_assets.reading.chunk import Chunk, with_lines
from lake_assets.reading.evidence import Evidence, Profile, merge
from lake_assets.reading.formats import Body, Formats
from lake_assets.reading.model import (
    BlockWork,
    Expectation,
    Group,
    Input,
    Layout,
    RawFile,
    Reading,
    Scan,
)
from lake_assets.reading.plan import Plan, Rules, decide
from lake_assets.schema.dtypes import polars_schema
from lake_assets.schema.names import DELIVERY, PROBLEM

T = TypeVar("T")
_WORKERS = max(2, min(4, os.cpu_count() or 1))
_NO_EXPECTATION = Expectation()


def scan(
    inputs: Sequence[Input],
    expectation: Expectation,
    prepare: Callable[[Mapping[str, str]], BlockWork[T]],
    needed: Callable[[str], bool] | None = None,
) -> Scan[T]:
    """Every readable input ends in exactly one group.

    `prepare` is called for each group, and again when a later block proves a guessed type wrong.
    Columns that are not `needed` are left as text.
    """
    with ThreadPoolExecutor(_WORKERS, "lake-block") as pool:
        scanner = _Scanner(expectation, prepare, needed, _Lane(pool))
        for source in inputs:
            scanner.add(source)
        groups = scanner.finish()
    return Scan({source.id: scanner.readings[source.id] for source in inputs}, groups)


def local_input(path: str | Path, settings: ReadSettings | None = None, id: int = 1) -> Input:
    path = Path(path)
    file = RawFile(path.name, path.stat().st_size, lambda: path.open("rb"))
    return Input(id, (file,), settings or ReadSettings())


def read_frame(input: Input, expectation: Expectation = _NO_EXPECTATION) -> pl.DataFrame:
    """The data columns of a whole input. Raises Unreadable, also for a bad row."""
    result = scan([input], expectation, lambda _: lambda block: block)
    reading = result.readings[input.id]
    if reading.unreadable:
        raise Unreadable(reading.unreadable)
    if not (blocks := result.groups[0].results):
        return pl.DataFrame(schema=polars_schema(reading.read_as))
    frame = pl.concat(blocks)
    if problem := frame[PROBLEM].first(ignore_nulls=True):
        raise Unreadable(str(problem))
    return frame.select(list(reading.read_as))


class _Lane:
    """Runs tasks on the pool, and makes the reader wait when enough blocks are in memory."""

    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self._pool = pool
        self._running: deque[Future[object]] = deque()

    def submit(self, task: Callable[[], T]) -> Future[T]:
        while len(self._running) >= _WORKERS:
            self._running.popleft().result()
        future = self._pool.submit(task)
        self._running.append(future)  # type: ignore[arg-type]
        return future

    def drain(self) -> None:
        while self._running:
            self._running.popleft().result()


@dataclass(slots=True)
class _OpenGroup(Generic[T]):
    read_as: Mapping[str, str]
    work: BlockWork[T]
    ids: list[int] = field(default_factory=list)
    results: list[Future[T]] = field(default_factory=list)


@dataclass(slots=True)
class _Tally:
    """What the chunks of one input add up to."""

    rows: int = 0
    layout: Layout | None = None
    trailers: list[pl.DataFrame] = field(default_factory=list)
    unreadable: str | None = None

    def counting(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Keeps the reader's refusal apart from whatever the caller's work may raise."""
        try:
            for chunk in chunks:
                self.rows += chunk.frame.height
                self.layout = self.layout or chunk.layout
                if chunk.layout.quoted:
                    self.layout = replace(self.layout, quoted=True)
                self.trailers += [] if chunk.trailer is None else [chunk.trailer]
                yield chunk
        except Unreadable as error:
            self.unreadable = str(error)


def _casts(plans: Mapping[str, Plan]) -> Hashable:
    return tuple((name, plan.cast) for name, plan in plans.items())


def _read_as(plans: Mapping[str, Plan]) -> dict[str, str]:
    return {name: plan.cast.type for name, plan in plans.items()}


class _Scanner(Generic[T]):
    def __init__(
        self,
        expectation: Expectation,
        prepare: Callable[[Mapping[str, str]], BlockWork[T]],
        needed: Callable[[str], bool] | None,
        lane: _Lane,
    ) -> None:
        self.readings: dict[int, Reading] = {}
        self._expectation, self._prepare, self._needed, self._lane = (
            expectation,
            prepare,
            needed,
            lane,
        )
        self._formats = Formats(expectation)
        self._waiting: dict[Hashable, list[tuple[Input, Chunk | Body]]] = {}
        self._waiting_bytes = 0
        self._shared: dict[Hashable, _OpenGroup[T]] = {}
        self._groups: list[Group[T]] = []

    def add(self, source: Input) -> None:
        if len(source.files) != 1 or source.files[0].size > limits.SMALL_FILE_BYTES:
            self._alone(source)
            return
        try:
            with closing(self._formats.read(source.files[0], source)) as reader:
                parts = list(islice(reader, 2))
        except Unreadable as error:
            self.readings[source.id] = Reading(unreadable=str(error))
            return
        if len(parts) != 1 or (isinstance(parts[0], Body) and not batches.can_be_joined(parts[0])):
            self._alone(source)
            return
        part = parts[0]
        if isinstance(part, Body):
            shape: Hashable = part.dialect
            self._waiting_bytes += len(part.data)
        else:
            shape = (tuple(part.frame.schema.items()), part.strings, part.layout.format)
            self._waiting_bytes += int(part.frame.estimated_size())
        key = (shape, source.settings, tuple(source.partitions))
        self._waiting.setdefault(key, []).append((source, part))
        if self._waiting_bytes >= limits.BLOCK_BYTES:
            self._flush()

    def finish(self) -> tuple[Group[T], ...]:
        self._flush()
        for group in self._shared.values():
            results = tuple(future.result() for future in group.results)
            self._groups.append(Group(tuple(group.ids), group.read_as, results))
        return tuple(self._groups)

    def _rules(self, source: Input, names: Iterable[str]) -> Rules:
        needed = self._needed
        skipped = frozenset(name for name in names if needed and not needed(name))
        return Rules(self._expectation, source.settings, skipped)

    def _flush(self) -> None:
        while self._waiting:
            self._together(self._waiting.pop(next(iter(self._waiting))))
        self._waiting_bytes = 0

    def _together(self, members: Sequence[tuple[Input, Chunk | Body]]) -> None:
        """Parses small inputs as one, and types each by its own values."""
        sources, parts = zip(*members, strict=True)
        try:
            chunk = batches.joined(sources, parts)
        except Unreadable as error:
            if len(members) == 1:
                self.readings[sources[0].id] = Reading(unreadable=str(error))
            else:
                self._together(members[: len(members) // 2])
                self._together(members[len(members) // 2 :])
            return
        rules = self._rules(sources[0], chunk.names)
        profiles, blank = profile_of(chunk, rules), dict.fromkeys(chunk.names, Evidence())
        rows = dict(chunk.frame[DELIVERY].value_counts().iter_rows())
        alike: dict[Hashable, tuple[dict[str, Plan], list[int]]] = {}
        for source, part in members:
            trailers = [] if part.trailer is None else [part.trailer]
            tally = _Tally(rows.get(source.id, 0), part.layout, trailers)
            plans = self._conclude(source, profiles.get(source.id, blank), rules, tally)
            if plans is not None:
                alike.setdefault(_casts(plans), (plans, []))[1].append(source.id)
        for plans, ids in alike.values():
            read_as = _read_as(plans)
            if (key := tuple(read_as.items())) not in self._shared:
                self._shared[key] = _OpenGroup(read_as, self._prepare(read_as))
            group = self._shared[key]
            group.ids += ids
            frame = chunk.frame
            if len(ids) < len(members):
                frame = frame.filter(pl.col(DELIVERY).is_in(ids))
            if frame.height:
                task = partial(_work_on, replace(chunk, frame=frame), plans, rules, group.work)
                group.results.append(self._lane.submit(task))

    def _conclude(
        self, source: Input, profile: Profile, rules: Rules, tally: _Tally
    ) -> dict[str, Plan] | None:
        """Records the input's reading. None when it is unreadable."""
        try:
            if tally.unreadable:
                raise Unreadable(tally.unreadable)
            plans = decide(profile, rules)
            trailer = _typed_trailer(tally.trailers, source, rules) if tally.trailers else None
        except Unreadable as error:
            self.readings[source.id] = Reading(unreadable=str(error))
            return None
        columns = tuple(plan.column for plan in plans.values())
        self.readings[source.id] = Reading(
            columns, _read_as(plans), tally.rows, tally.layout, trailer
        )
        return plans

    def _alone(self, source: Input) -> None:
        """Trusts the types of the first block; when a later one differs, profiles them all."""
        for whole in (False, True):
            tally = _Tally()
            with closing(batches.chunks_of(source, self._formats)) as reader:
                chunks = tally.counting(reader)
                first = list(islice(chunks, 1))
                profile = self._profile(source, chain(first, chunks) if whole else first)
                if not whole and not tally.unreadable:
                    if self._pass(source, profile, _resumed(first, chunks), tally):
                        return
                    continue
            if self._conclude(source, profile, self._rules(source, profile), tally) is None:
                return
        tally = _Tally()
        with closing(batches.chunks_of(source, self._formats)) as reader:
            if not self._pass(source, profile, tally.counting(reader), tally):
                raise FileChanged(f"{source.files[0].name} changed while it was being read")

    def _profile(self, source: Input, chunks: Iterable[Chunk]) -> Profile:
        profile: Profile = {}
        for chunk in chunks:
            found = profile_of(chunk, self._rules(source, chunk.names))
            profile = merge(profile, found.get(source.id, dict.fromkeys(chunk.names, Evidence())))
        return profile

    def _pass(
        self, source: Input, profile: Profile, chunks: Iterator[Chunk], tally: _Tally
    ) -> bool:
        """Types every chunk as the profile suggests. False when the values prove that wrong."""
        rules = self._rules(source, profile)
        try:
            plans = decide(profile, rules)
        except Unreadable:
            return False  # a later block may settle it
        work = self._prepare(_read_as(plans))
        outcomes: list[Future[tuple[Profile, list[T]]]] = []
        for chunk in chunks:
            if any(done.done() and not done.result()[1] for done in outcomes[-_WORKERS - 1 :]):
                break
            if not profile.keys() >= set(chunk.names):
                return False
            if chunk.frame.height:
                task = partial(_check_and_work_on, chunk, profile, plans, rules, work)
                outcomes.append(self._lane.submit(task))
        self._lane.drain()
        results = []
        for outcome in outcomes:
            surprises, result = outcome.result()
            profile = merge(profile, surprises)
            results += result
        if not tally.unreadable and (
            len(results) < len(outcomes) or not _holds(plans, profile, rules)
        ):
            return False
        if self._conclude(source, profile, rules, tally) is not None:
            self._groups.append(Group((source.id,), _read_as(plans), tuple(results)))
        return True


def _resumed(first: list[Chunk], rest: Iterator[Chunk]) -> Iterator[Chunk]:
    while first:
        yield first.pop()
    yield from rest


def _holds(plans: Mapping[str, Plan], profile: Profile, rules: Rules) -> bool:
    try:
        return _casts(decide(profile, rules)) == _casts(plans)
    except Unreadable:
        return False


def _work_on(chunk: Chunk, plans: Mapping[str, Plan], rules: Rules, work: BlockWork[T]) -> T:
    return work(Typing(chunk, plans, rules).block())


def _check_and_work_on(
    chunk: Chunk, profile: Profile, plans: Mapping[str, Plan], rules: Rules, work: BlockWork[T]
) -> tuple[Profile, list[T]]:
    """The chunk's own evidence, and the work's result unless that evidence breaks the plan."""
    typing = Typing(chunk, plans, rules)
    surprises = typing.surprises()
    if surprises and not _holds(plans, merge(profile, surprises), rules):
        return surprises, []
    return surprises, [work(typing.block())]


def _typed_trailer(trailers: list[pl.DataFrame], source: Input, rules: Rules) -> pl.DataFrame:
    """Control totals are often padded with zeros, so digits count as numbers here."""
    rules = Rules(Expectation(secretive=rules.expectation.secretive), source.settings)
    texts = pl.concat(trailers).with_columns(
        pl.all().str.replace(r"^\s*\+?(-?)0*([0-9][0-9.,]*)$", "$1$2")
    )
    chunk = batches.numbered(
        Chunk(with_lines(texts, 1), Layout("csv")), replace(source, partitions={}), 1
    )
    profile = {
        name: seen._replace(doubt=None)
        for name, seen in profile_of(chunk, rules)[source.id].items()
    }
    try:
        plans = decide(profile, rules)
    except Unreadable as error:
        raise Unreadable(f"in the trailer, {error}") from None
    return Typing(chunk, plans, rules).block().select(texts.columns)
