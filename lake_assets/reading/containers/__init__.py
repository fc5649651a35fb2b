"""What may wrap a file's bytes, such as gzip. Each module here declares one, as its `CONTAINER`."""

from lake_assets.reading.containers._base import Container, UnpackedStream
from lake_assets.reading.plugins import declared_in

__all__ = ["CONTAINERS", "Container", "UnpackedStream"]

CONTAINERS: list[Container] = declared_in(__name__, "CONTAINER")
