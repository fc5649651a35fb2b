"""An input of many blocks: types are guessed from the first, and proved on every one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from lake_assets.errors import Unreadable
from lake_assets.reading.blocks.assembly import chunks_of
from lake_assets.reading.blocks.totals import InputTotals
from lake_assets.reading.blocks.transform import transformed_chunks
from lake_assets.reading.chunk import Chunk, draining
from lake_assets.reading.file_reader import FileReader
from lake_assets.reading.inference.casting import ChunkCaster, profile_every_value
from lake_assets.reading.inference.column_stats import Profile, merge, uncounted
from lake_assets.reading.inference.type_choice import (
    InferenceContext,
    TypeChoice,
    casts,
    choose_types,
    read_as,
)
from lake_assets.reading.inputs import Input
from lake_assets.reading.outputs import BlockGroup, BlockWork, Reading
from lake_assets.reading.thread_pool import WORKERS, BoundedPool

T = TypeVar("T")
_GUESSING_CELLS = 50_000


def read_large(
    source: Input,
    reader: FileReader,
    context: InferenceContext,
    prepare: Callable[[Mapping[str, str]], BlockWork[T]],
    pool: BoundedPool,
) -> tuple[Reading, BlockGroup[T] | None]:
    """Returns what the input holds, and the work's results.

    A pass that fails adds to the profile, which only widens types, so the passes end.
    """
    profile: Profile = {}
    while True:
        totals, results = InputTotals(), None
        transform = source.transform
        rows = (
            transformed_chunks(source, transform)
            if transform
            else chunks_of(source, reader, context)
        )
        with closing(rows) as uncounted:
            chunks = totals.counting(uncounted)
            first = list(islice(chunks, 1))
            profile = profile or extend_profile(profile, first, context)
            chunks = draining(first, chunks)
            if choices_for(profile, context) is not None and not totals.unreadable:
                profile, results = try_types(chunks, profile, context, prepare, pool)
            else:
                # Only a count of every value can settle what is ambiguous, or prove that it is.
                profile = profile_every_value(profile, chunks, context)
                try:
                    choose_types(profile, context)
                except Unreadable as error:
                    return Reading.refused(totals.unreadable or error), None
        if totals.unreadable:
            return Reading.refused(totals.unreadable), None
        if results is not None:
            reading = totals.reading(source, choose_types(profile, context), context)
            group = BlockGroup((source.id,), reading.read_as, tuple(results))
            return reading, None if reading.unreadable else group


def choices_for(profile: Profile, context: InferenceContext) -> dict[str, TypeChoice] | None:
    """Returns each column's type, or None while some column is ambiguous."""
    try:
        return choose_types(profile, context)
    except Unreadable:
        return None


def extend_profile(profile: Profile, chunks: Iterable[Chunk], context: InferenceContext) -> Profile:
    """Returns the profile, with the values added that do not plainly fit its types."""
    for chunk in chunks:
        if not profile:
            head = chunk.frame.head(_GUESSING_CELLS // chunk.frame.width)
            profile = profile_every_value(profile, [replace(chunk, frame=head)], context)
        typing = ChunkCaster(chunk, choices_for(profile, context) or {}, context)
        profile = merge(profile, typing.new_stats())
    return profile


def try_types(
    chunks: Iterator[Chunk],
    profile: Profile,
    context: InferenceContext,
    prepare: Callable[[Mapping[str, str]], BlockWork[T]],
    pool: BoundedPool,
) -> tuple[Profile, list[T] | None]:
    """The profile after all the chunks, and the work's results if the types held throughout."""
    choices = choose_types(profile, context)
    profile, work = uncounted(profile), prepare(read_as(choices))
    outcomes: list[Future[tuple[Profile, list[T]]]] = []
    unworked: list[Chunk] = []
    for chunk in chunks:
        if any(each.done() and not each.result()[1] for each in outcomes[-WORKERS - 1 :]):
            unworked.append(chunk)
            break
        if chunk.frame.height:
            outcomes.append(pool.submit(partial(check_and_work, chunk, profile, context, work)))
    results = []
    for outcome in outcomes:
        new_stats, result = outcome.result()
        profile = merge(profile, new_stats)
        results += result
    if len(results) == len(outcomes) and types_hold(choices, profile, context):
        return profile, results
    return extend_profile(profile, chain(unworked, chunks), context), None


def types_hold(
    choices: Mapping[str, TypeChoice], profile: Profile, context: InferenceContext
) -> bool:
    """Returns whether the profile still leads to the same casts."""
    now = choices_for(profile, context)
    return now is not None and casts(now) == casts(choices)


def check_and_work(
    chunk: Chunk, profile: Profile, context: InferenceContext, work: BlockWork[T]
) -> tuple[Profile, list[T]]:
    """Returns the chunk's new statistics, and the work's result unless they change the types."""
    choices = choose_types(profile, context)
    typing = ChunkCaster(chunk, choices, context)
    new_stats = typing.new_stats()
    if new_stats and not types_hold(choices, merge(profile, new_stats), context):
        return new_stats, []
    return new_stats, [work(typing.block())]
