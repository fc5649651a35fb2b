"""An input of many blocks: types are guessed from the first, and proved on every one."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import TypeVar

from lake_assets.errors import Unreadable
from lake_assets.reading.batches import chunks_of
from lake_assets.reading.casting import Typing, profile_of
from lake_assets.reading.chunk import Chunk, draining
from lake_assets.reading.evidence import Evidence, Profile, merge
from lake_assets.reading.formats import Formats
from lake_assets.reading.lane import WORKERS, Lane
from lake_assets.reading.model import BlockWork, Group, Input, Reading
from lake_assets.reading.plan import Plan, Rules, casts, decide, read_as
from lake_assets.reading.tally import Tally

T = TypeVar("T")
_GUESSING_CELLS = 50_000


def read_large(
    source: Input,
    formats: Formats,
    rules: Rules,
    prepare: Callable[[Mapping[str, str]], BlockWork[T]],
    lane: Lane,
) -> tuple[Reading, Group[T] | None]:
    """Each pass that fails adds evidence, and evidence only widens types, so the passes end."""
    profile: Profile = {}
    while True:
        tally, results = Tally(), None
        with closing(chunks_of(source, formats)) as reader:
            chunks = tally.counting(reader)
            first = list(islice(chunks, 1))
            profile = profile or learn(profile, first, rules)
            chunks = draining(first, chunks)
            if plans_for(profile, rules) is not None and not tally.unreadable:
                profile, results = attempt(chunks, profile, rules, prepare, lane)
            else:
                # Only a count of every value can settle what is ambiguous, or prove that it is.
                profile = surveyed(profile, chunks, rules)
                try:
                    decide(profile, rules)
                except Unreadable as error:
                    return Reading(unreadable=tally.unreadable or str(error)), None
        if tally.unreadable:
            return Reading(unreadable=tally.unreadable), None
        if results is not None:
            reading = tally.reading(source, decide(profile, rules), rules)
            group = Group((source.id,), reading.read_as, tuple(results))
            return reading, None if reading.unreadable else group


def plans_for(profile: Profile, rules: Rules) -> dict[str, Plan] | None:
    """None while some column is ambiguous."""
    try:
        return decide(profile, rules)
    except Unreadable:
        return None


def learn(profile: Profile, chunks: Iterable[Chunk], rules: Rules) -> Profile:
    """Adds the evidence of whatever does not plainly fit the types so far."""
    for chunk in chunks:
        if not profile:
            head = chunk.frame.head(_GUESSING_CELLS // chunk.frame.width)
            profile = surveyed(profile, [replace(chunk, frame=head)], rules)
        typing = Typing(chunk, plans_for(profile, rules) or {}, rules)
        profile = merge(profile, typing.surprises())
    return profile


def surveyed(profile: Profile, chunks: Iterable[Chunk], rules: Rules) -> Profile:
    for chunk in chunks:
        profile = merge(profile, dict.fromkeys(chunk.names, Evidence()))
        for found in profile_of(chunk, rules).values():
            profile = merge(profile, found)
    return profile


def attempt(
    chunks: Iterator[Chunk],
    profile: Profile,
    rules: Rules,
    prepare: Callable[[Mapping[str, str]], BlockWork[T]],
    lane: Lane,
) -> tuple[Profile, list[T] | None]:
    """The profile after all the chunks, and the work's results if the types held throughout."""
    plans = decide(profile, rules)
    work = prepare(read_as(plans))
    outcomes: list[Future[tuple[Profile, list[T]]]] = []
    unworked: list[Chunk] = []
    for chunk in chunks:
        if any(each.done() and not each.result()[1] for each in outcomes[-WORKERS - 1 :]):
            unworked.append(chunk)
            break
        if chunk.frame.height:
            outcomes.append(lane.submit(partial(check_and_work, chunk, profile, rules, work)))
    results = []
    for outcome in outcomes:
        surprises, result = outcome.result()
        profile = merge(profile, surprises)
        results += result
    if len(results) == len(outcomes) and holds(plans, profile, rules):
        return profile, results
    return learn(profile, chain(unworked, chunks), rules), None


def holds(plans: Mapping[str, Plan], profile: Profile, rules: Rules) -> bool:
    now = plans_for(profile, rules)
    return now is not None and casts(now) == casts(plans)


def check_and_work(
    chunk: Chunk, profile: Profile, rules: Rules, work: BlockWork[T]
) -> tuple[Profile, list[T]]:
    """The chunk's new evidence, and the work's result unless that evidence changes the types."""
    plans = decide(profile, rules)
    typing = Typing(chunk, plans, rules)
    surprises = typing.surprises()
    if surprises and not holds(plans, merge(profile, surprises), rules):
        return surprises, []
    return surprises, [work(typing.block())]
