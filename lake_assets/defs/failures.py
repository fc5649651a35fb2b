"""Turns our errors into Dagster's failures."""

from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from lake_assets.errors import LakeError


@contextmanager
def known_failures() -> Iterator[None]:
    """Raises a `LakeError` as a `Failure`, which a retry policy repeats only if that may help."""
    try:
        yield
    except LakeError as error:
        failure = dg.Failure(
            str(error), {"exit_code": error.exit_code}, allow_retries=error.exit_code == 3
        )
    else:
        return
    # Raised outside the handler: Dagster logs an error's whole context, which may quote data.
    try:
        raise failure
    finally:
        failure.__context__ = None
