"""The three steps of a run, each of which reports its own failure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from polars.exceptions import PanicException

from lake_assets.errors import LakeError, ServiceError, where_raised
from lake_assets.pipeline.alerting import alert_failure
from lake_assets.pipeline.arrival import Arrival, list_source
from lake_assets.pipeline.curate import curate
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.load import load_warehouse
from lake_assets.pipeline.publish import publish
from lake_assets.pipeline.raw import archive
from lake_assets.pipeline.records import Delivery
from lake_assets.pipeline.tables import delta_is_behind, tables_are_behind, warehouse_is_behind


class Ingested(NamedTuple):
    arrived: Sequence[Delivery] = ()
    judged: Sequence[Delivery] = ()
    tables_behind: bool = False


def ingest(lane: Lane, settle: float = 0, arrivals: Sequence[Arrival] | None = None) -> Ingested:
    """Raw, crawled and curated in one, so that a file is parsed once and staged masked."""
    with _reported(lane, "run_failed"):
        known, start = len(lane.state.deliveries), lane.state.head
        if arrivals is None:
            arrivals = list_source(lane, known_too=False).arrivals
        curate(lane, arrivals, settle)
        archive(lane, arrivals)
        changed = lane.log.changed_since(start)
        return Ingested(
            arrived=[delivery for delivery in changed if delivery.id > known],
            judged=[d for d in changed if d.state in ("loaded", "held", "duplicate")],
            tables_behind=tables_are_behind(lane),
        )


def update_delta(lane: Lane) -> bool:
    """Says whether there was anything to do."""
    with _reported(lane, "run_failed"):
        behind = delta_is_behind(lane)
        publish(lane)
        lane.note(run_failed=None)
        return behind


def update_warehouse(lane: Lane) -> bool:
    with _reported(lane, "warehouse_failed"):
        behind = warehouse_is_behind(lane)
        load_warehouse(lane)
        return behind


@contextmanager
def without_data_in_errors(lane: Lane) -> Iterator[None]:
    """A library's error may quote a row, so only its type and place get out."""
    try:
        yield
    except LakeError:
        raise
    except OSError as error:
        raise ServiceError(f"{lane.name}: {error.strerror or where_raised(error)}.") from None
    except (Exception, PanicException) as error:
        if lane.services.project.environment.get("LAKE_DEBUG"):
            raise
        raise ServiceError(
            f"{lane.name}: {where_raised(error)}. Its text is withheld, since it may quote data; "
            "LAKE_DEBUG=1 shows it."
        ) from None


@contextmanager
def _reported(lane: Lane, event: str) -> Iterator[None]:
    try:
        with without_data_in_errors(lane):
            yield
    except LakeError as error:
        alert_failure(lane, event, str(error))
        raise
