"""What may wrap files: compression, archives and encryption. Each module declares a `CONTAINER`."""

from lake_assets.reading.containers._base import Archive, Member, Opened, Wrapper
from lake_assets.reading.containers._streams import UnpackedStream, in_memory
from lake_assets.reading.plugins import declared_in

__all__ = ["CONTAINERS", "Archive", "Member", "Opened", "UnpackedStream", "Wrapper", "in_memory"]

CONTAINERS: list[Archive | Wrapper] = declared_in(__name__, "CONTAINER")
