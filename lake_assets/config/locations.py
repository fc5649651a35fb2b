"""Where each feed's files arrive and are archived, which tells the feeds that share a source."""

from collections.abc import Mapping
from typing import NamedTuple


class Locations(NamedTuple):
    """A feed's source and archive."""

    source: str | None
    """None if its feed file is too broken to tell."""
    archive: str | None


def neighbours(locations: Mapping[str, Locations], feed: str, source: str) -> dict[str, Locations]:
    """Returns the other feeds that may see files of this one's source."""
    own = f"{source}/"
    return {
        name: other
        for name, other in locations.items()
        if name != feed
        and (not other.source or own.startswith(root := f"{other.source}/") or root.startswith(own))
    }


def moved(name: str, root: str, other_root: str) -> str | None:
    """Returns a file's name as seen from another folder, or None if it lies outside that."""
    path = f"{root}/{name}"
    return path.removeprefix(f"{other_root}/") if path.startswith(f"{other_root}/") else None
