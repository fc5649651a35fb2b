"""Whether anything waits for a feed, found without opening a table or importing an engine."""

from collections.abc import Iterator, Sequence

from lake_assets.pipeline.announce import has_news
from lake_assets.pipeline.arrival import Arrival, list_source, unseen, worth_a_look
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.meaning import require_same_meaning
from lake_assets.pipeline.raw import archivable
from lake_assets.pipeline.standing import queue
from lake_assets.pipeline.tables import tables_are_behind


def has_work(lane: Lane, arrivals: Sequence[Arrival], settle: float = 0) -> bool:
    return bool(
        unseen(lane, arrivals, settle)
        or queue(lane.settings, lane.state)
        or "reading" in lane.notes
        or lane.is_behind("files")
        or has_news(lane)
        or archivable(lane, arrivals)
        or tables_are_behind(lane)
    )


def work_for(lane: Lane) -> Sequence[Arrival] | None:
    """The files that a run need look at; None if it would do nothing. Raises what would stop it."""
    require_same_meaning(lane.feed, lane.state)
    arrivals = worth_a_look(lane, list_source(lane, known_too=False).arrivals)
    return arrivals if has_work(lane, arrivals) else None


def in_waves(lanes: Sequence[Lane]) -> Iterator[list[Lane]]:
    """A feed goes after those that its rules read, unless they read it too."""
    left = {lane.name: lane for lane in lanes}
    while left:
        free = [
            lane
            for lane in left.values()
            if not any(
                name in left and name != lane.name for name in lane.settings.references.values()
            )
        ]
        yield (wave := free or list(left.values()))
        for lane in wave:
            del left[lane.name]
