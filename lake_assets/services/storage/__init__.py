"""A folder or an S3 prefix. Names are relative to it and use `/`."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol


class StoredFile(NamedTuple):
    """A file in a listing. `etag` identifies its version."""

    name: str
    size: int
    etag: str
    """Changes whenever the file may have: S3's ETag, or a local file's size and times."""
    modified: float
    """Seconds since the epoch."""


class Store(Protocol):
    """Files below a folder or an S3 prefix. It can be pickled and used from several threads.

    Failures are `ServiceError`; `FileChanged` for a file that is gone or not at `etag`.
    """

    def url(self, name: str = "") -> str:
        """An absolute path or an `s3://` URL."""

    def local_path(self, name: str) -> Path | None:
        """Where the file is, if it is on this machine."""

    def delta_options(self) -> dict[str, str]:
        """What delta-rs needs to reach this store."""

    def list(self, folder: str = "", start_after: str = "") -> Iterator[StoredFile]:
        """Every file below `folder`, lazily and in name order. A missing folder is empty."""

    def stat(self, name: str) -> StoredFile | None: ...

    def is_being_written(self, name: str) -> bool | None:
        """Whether a program has the file open for writing; None if the system cannot tell."""

    def open(self, name: str, etag: str | None = None) -> BinaryIO:
        """A seekable stream."""

    def read(self, name: str, etag: str | None = None) -> bytes: ...

    def write(self, name: str, data: bytes | memoryview | BinaryIO) -> None:
        """Writes a file durably. It is seen whole or not at all."""

    def create(self, name: str, data: bytes | BinaryIO) -> bool:
        """Writes only if the name is free."""

    def copy(self, source: str, target: str) -> None:
        """Copies cheaply: by a hard link where that is possible, or inside S3."""

    def delete(self, names: Iterable[str]) -> None:
        """Deletes files. Missing ones are no error."""

    def delete_version(self, name: str, etag: str) -> bool:
        """Deletes the file only if it is still at `etag`, and is not being written."""

    def sweep(self, before: float) -> int:
        """Removes the unlisted remains of writes that were cut off before this time."""
