"""Turns whatever a step raises into an error that is safe to show, and alerts on it."""

from collections.abc import Iterator
from contextlib import contextmanager

from polars.exceptions import PanicException

from lake_assets.errors import LakeError, ServiceError, log_stack, where_raised
from lake_assets.pipeline.alerting import alert_failure
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.lease import Busy


@contextmanager
def without_data_in_errors(lane: Lane) -> Iterator[None]:
    """Withholds the text of a library's error, which may quote a row."""
    try:
        yield
    except LakeError:
        raise
    except OSError as error:
        raise ServiceError(f"{lane.name}: {error.strerror or where_raised(error)}.") from None
    except (Exception, PanicException) as error:
        if lane.services.project.environment.get("LAKE_DEBUG"):
            raise
        log_stack(error)
        raise ServiceError(
            f"{lane.name}: {where_raised(error)}. Its text is withheld, since it may quote data; "
            "LAKE_DEBUG=1 shows it."
        ) from None


@contextmanager
def alerted(lane: Lane, event: str, topic: str | None = None) -> Iterator[None]:
    """As `without_data_in_errors`, and sends an alert of the failure."""
    try:
        with without_data_in_errors(lane):
            yield
    except Busy:
        raise
    except LakeError as error:
        alert_failure(lane, event, str(error), topic)
        raise
