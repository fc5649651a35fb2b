"""The crawled and curated steps: judges what waits, a batch to an entry."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from polars.exceptions import PanicException

from lake_assets.engines.settle import ValuesDoNotFit
from lake_assets.errors import ConfigError, FileChanged, ServiceError
from lake_assets.escaping import one_line
from lake_assets.pipeline.arrival import Arrival, finished, list_source, unseen
from lake_assets.pipeline.batch import Batch
from lake_assets.pipeline.crashes import Crashes
from lake_assets.pipeline.intake import hash_arrivals, register, registration
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.meaning import record_meaning, require_same_meaning
from lake_assets.pipeline.placing import place_files
from lake_assets.pipeline.records import Delivery, Entry
from lake_assets.pipeline.staging import settle_batch
from lake_assets.pipeline.standing import queue
from lake_assets.pipeline.state import State

BATCH_FILES = 2000
BATCH_BYTES = 2 << 30
MOST_REREADS = 3


def curate(lane: Lane, arrivals: Sequence[Arrival], settle: float = 0) -> ServiceError | None:
    """Registers new files and judges all that wait. Returns why some could not be read."""
    require_same_meaning(lane)
    lane.services.claim_storage()
    interrupted = "reading" in lane.notes
    crashes, start = Crashes(lane), lane.state.head
    lane.until_won(partial(record_meaning, lane))
    for _ in range(MOST_REREADS):
        register(lane, arrivals, settle)
        try:
            while lane.until_won(partial(_commit_next_batch, lane, crashes)):
                pass
            break
        except FileChanged:
            # What a sender is rewriting is a new version; whatever else is gone is a failure.
            if not unseen(lane, arrivals := list_source(lane).arrivals):
                raise
    if interrupted and lane.state.head == start:
        lane.until_won(lambda: lane.log.commit(Entry()))  # so that its staged files are dead
    place_files(lane)
    return crashes.failure()


def _commit_next_batch(lane: Lane, crashes: Crashes) -> bool:
    place_files(lane)
    require_same_meaning(lane)  # a rebuild under a newer feed file may have begun
    deliveries = _capped(crashes.next_batch(queue(lane.settings, lane.state)))
    if not deliveries:
        return False
    with lane.scratch():
        if (entry := _draft(lane, deliveries, crashes)) is not None:
            # A commit that reports failure may still have happened.
            lane.keep_staged()
            lane.log.commit(entry)
            crashes.forget_settled()
    return True


def _draft(lane: Lane, deliveries: Sequence[Delivery], crashes: Crashes) -> Entry | None:
    """None if the deliveries must be read again, fewer at a time."""
    as_text: frozenset[str] = frozenset()
    while True:
        batch = Batch(lane, lane.state, deliveries, as_text)
        if not _read(batch, deliveries, crashes):
            return None
        if not batch.judge().deliveries:
            raise FileChanged(f"{one_line(deliveries[0].file)} changed while it was read.")
        try:
            settle_batch(batch)
        except ValuesDoNotFit as error:
            as_text |= {_widened_to_text(lane, error.args[0], as_text)}
        else:
            return batch.entry


def _read(batch: Batch, deliveries: Sequence[Delivery], crashes: Crashes) -> bool:
    try:
        with crashes.reading(deliveries):
            batch.read()
    except (ServiceError, ConfigError, ImportError):
        raise
    except OSError as error:
        raise ServiceError(f"Reading {batch.lane.feed.source} failed: {error.strerror}.") from None
    except (Exception, PanicException) as error:
        if batch.lane.services.project.environment.get("LAKE_DEBUG"):
            raise
        crashes.blame(deliveries, error)
        return False
    return True


def _widened_to_text(lane: Lane, column: str, already: frozenset[str]) -> str:
    declared = lane.settings.columns.get(column)
    if (declared and declared.type) or column in already:
        raise ConfigError(
            f"{lane.feed.label}: loaded values of {column} cannot be converted to its new type "
            f"without change. Undo the edit, or run `{lane.feed.command('rebuild')}`."
        )
    return column


def _capped(deliveries: Sequence[Delivery]) -> Sequence[Delivery]:
    size = 0
    for count, delivery in enumerate(deliveries[:BATCH_FILES]):
        size += delivery.size
        if count and size > BATCH_BYTES:
            return deliveries[:count]
    return deliveries[:BATCH_FILES]


def rehearse(lane: Lane, state: State, arrivals: Sequence[Arrival] = ()) -> State:
    """How things would stand after a run. Nothing is recorded, and nothing staged stays."""
    require_same_meaning(lane)
    state = state.copy()
    state.apply(registration(lane, hash_arrivals(lane, finished(lane, unseen(lane, arrivals)))))
    with lane.scratch():
        while deliveries := _capped(queue(lane.settings, state)):
            batch = Batch(lane, state, deliveries)
            batch.read()
            if not (entry := batch.judge()).deliveries:
                break
            state.apply(replace(entry, notices=[]))
    return state
