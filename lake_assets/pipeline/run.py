"""A whole run of one feed, as `lake run` does it."""

from lake_assets.errors import DataError, LakeError
from lake_assets.pipeline.arrival import Listing, list_source
from lake_assets.pipeline.backlog import has_work
from lake_assets.pipeline.failures import alerted
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.meaning import require_same_meaning
from lake_assets.pipeline.positions import check_positions
from lake_assets.pipeline.steps import run_steps


def run_feed(lane: Lane) -> tuple[Listing, list[LakeError]]:
    """Does all that waits. Returns what it found in the source, and what went wrong.

    A held delivery is no error: the ledger tells of it.
    """
    with alerted(lane, "run_failed"):
        lane.refresh()
        changed = check_positions(lane)
        require_same_meaning(lane)
        listing = list_source(lane, known_too=False)
        if not (changed or has_work(lane, listing.arrivals)):
            return listing, []
    errors: list[LakeError] = []
    for result in run_steps(lane, listing.arrivals):
        errors += filter(None, [result.failure, *result.delayed])
        errors += (DataError(check.message) for check in result.checks if not check.holds)
    return listing, errors
