"""Whether anything waits for a feed, and the order in which feeds run."""

from collections.abc import Iterator, Sequence

from lake_assets.pipeline.announce import has_news
from lake_assets.pipeline.archive import archive_is_behind
from lake_assets.pipeline.arrival import Arrival, finished, unseen
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.lease import was_left_leased
from lake_assets.pipeline.meaning import unrecorded_meaning
from lake_assets.pipeline.standing import queue
from lake_assets.pipeline.tables import tables_are_behind


def has_work(lane: Lane, arrivals: Sequence[Arrival], settle: float = 0) -> bool:
    return bool(
        finished(lane, unseen(lane, arrivals), settle)
        or queue(lane.settings, lane.state)
        or "reading" in lane.notes
        or lane.is_behind("files")
        or unrecorded_meaning(lane)
        or has_news(lane)
        or archive_is_behind(lane, arrivals)
        or tables_are_behind(lane)
    )


def in_run_order(lanes: Sequence[Lane]) -> Iterator[Lane]:
    """Yields each feed after those that its rules read, unless they read it too.

    One that has killed a run, or that another run has, goes as late as it can.
    """
    left = sorted(lanes, key=lambda lane: was_left_leased(lane) or "crashed" in lane.notes)
    while left:
        names = {lane.name for lane in left}
        free = (
            lane
            for lane in left
            if names.intersection(lane.settings.references.values()) <= {lane.name}
        )
        left.remove(lane := next(free, left[0]))
        yield lane
