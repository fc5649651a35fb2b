"""A folder on this machine."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

from lake_assets.errors import FileChanged, ServiceError
from lake_assets.escaping import one_line
from lake_assets.services.disk import disk_errors
from lake_assets.services.storage import StoredFile
from lake_assets.services.storage.open_files import is_open_for_writing

_UNFINISHED = ".lake-unfinished-"
_ABSENT = (FileNotFoundError, NotADirectoryError)
_FOLDER_ATTEMPTS = 100


@dataclass(frozen=True)
class LocalStore:
    """A `Store` in a local folder."""

    root: str

    def url(self, name: str = "") -> str:
        return str(self.local_path(name))

    @lru_cache(maxsize=8192)  # noqa: B019 - a store is only its root, and a Path is slow to make
    def local_path(self, name: str) -> Path:
        # An S3 key may hold `..`, and may be archived here under the same name.
        if name.startswith("/") or ".." in name.split("/"):
            raise ServiceError(f"The name {name!r} would lead out of {self.root}.")
        return Path(self.root, name)

    def delta_options(self) -> dict[str, str]:
        return {}

    def list(self, folder: str = "", start_after: str = "") -> Iterator[StoredFile]:
        prefix = f"{folder.rstrip('/')}/" if folder else ""
        with disk_errors("list", self.local_path(folder)):
            for name, status in _walk(self.url(folder), prefix, start_after):
                if _UNFINISHED not in name:
                    yield _described(name, status)

    def stat(self, name: str) -> StoredFile | None:
        path = self.local_path(name)
        with disk_errors("read", path), suppress(*_ABSENT):
            if stat.S_ISREG((status := path.stat()).st_mode):
                return _described(name, status)
        return None

    def is_being_written(self, name: str) -> bool | None:
        return is_open_for_writing(self.local_path(name))

    def open(self, name: str, etag: str | None = None) -> BinaryIO:
        path = self.local_path(name)
        with disk_errors("read", path):
            try:
                stream = path.open("rb")
            except (*_ABSENT, IsADirectoryError):
                raise FileChanged(f"{one_line(path)} is gone.") from None
        self._confirm(stream, name, etag)
        return stream

    def read(self, name: str, etag: str | None = None) -> bytes:
        with self.open(name, etag) as stream, disk_errors("read", self.local_path(name)):
            data = stream.read()
            self._confirm(stream, name, etag)
        return data

    def write(self, name: str, data: bytes | memoryview | BinaryIO) -> None:
        target = self.local_path(name)
        with _draft_of(target) as draft:
            _fill(draft, data)
            draft.replace(target)

    def create(self, name: str, data: bytes | BinaryIO) -> bool:
        target = self.local_path(name)
        with _draft_of(target) as draft:
            _fill(draft, data)
            return _link_if_free(draft, target)

    def copy(self, source: str, target: str) -> None:
        path = self.local_path(target)
        with self.open(source) as stream, _draft_of(path) as draft:
            # The draft keeps the folder from being tidied away, so the link gets its own name.
            link = _unfinished_beside(path)
            try:
                os.link(self.local_path(source), link)
            except OSError:  # another device, or a file system without links
                _fill(draft, stream)
            else:
                os.utime(link)  # or a vacuum would take it for an old, abandoned file
                os.fsync(stream.fileno())
                link.replace(draft)
            draft.replace(path)

    def delete(self, names: Iterable[str]) -> None:
        folders = set()
        for name in names:
            path = self.local_path(name)
            with disk_errors("delete", path), suppress(*_ABSENT):
                path.unlink()
            folders.add(path.parent)
        root = Path(self.root)
        for folder in folders:
            with suppress(OSError):  # the first one that is not empty ends the climb
                while root in folder.parents:
                    folder.rmdir()
                    folder = folder.parent

    def delete_version(self, name: str, etag: str) -> bool:
        path = self.local_path(name)
        aside = _unfinished_beside(path)
        with disk_errors("delete", path):
            try:
                before = path.stat()
                if _described(name, before).etag != etag or is_open_for_writing(path):
                    return False
                # Taken aside and checked again, since a sender may have opened it just now.
                path.rename(aside)
            except _ABSENT:
                return False
            unchanged = not is_open_for_writing(aside) and _is_same(before, aside.stat())
            if not unchanged:
                _link_if_free(aside, path)
            aside.unlink()
        return unchanged

    def sweep(self, before: float) -> int:
        with disk_errors("list", Path(self.root)):
            left = [
                name
                for name, status in _walk(self.root, "", "")
                if name.rpartition("/")[2].startswith(_UNFINISHED) and status.st_ctime < before
            ]
        self.delete(left)
        return len(left)

    def _confirm(self, stream: BinaryIO, name: str, etag: str | None) -> None:
        if etag and _described(name, os.fstat(stream.fileno())).etag != etag:
            stream.close()
            raise FileChanged(f"{one_line(self.url(name))} has changed since it was listed.")


def _described(name: str, status: os.stat_result) -> StoredFile:
    # A sender can give another file the same modification time, but not the same change time.
    etag = f"{status.st_mtime_ns}-{status.st_size}-{status.st_ctime_ns}"
    return StoredFile(name, status.st_size, etag, status.st_mtime)


def _is_same(before: os.stat_result, after: os.stat_result) -> bool:
    """Whether a file is unchanged across a rename, which moves its change time."""
    marks = attrgetter("st_ino", "st_size", "st_mtime_ns")
    return marks(before) == marks(after)


def _walk(
    folder: str, prefix: str, start_after: str, above: tuple[tuple[int, int], ...] = ()
) -> Iterator[tuple[str, os.stat_result]]:
    """Regular files, in the order that S3 would list them. Links are followed, loops are not."""
    try:
        # Through a descriptor, each file's path is not looked up again from the root.
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except _ABSENT:
        return
    try:
        status = os.fstat(descriptor)
        if (identity := (status.st_dev, status.st_ino)) in above:
            return
        with os.scandir(descriptor) as scan:
            names = [e.name if e.is_file(follow_symlinks=False) else _marked(e) for e in scan]
        for own in sorted(names):
            name = prefix + own
            if name[-1] == "/":
                if name > start_after or start_after.startswith(name):
                    yield from _walk(
                        os.path.join(folder, own), name, start_after, (*above, identity)
                    )
            elif name > start_after:
                try:
                    status = os.stat(own, dir_fd=descriptor)
                except OSError as error:
                    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                        continue  # deleted meanwhile, or a link to nothing
                    raise
                if stat.S_ISREG(status.st_mode):
                    yield name, status
    finally:
        os.close(descriptor)


def _marked(entry: os.DirEntry[str]) -> str:
    try:
        return entry.name + "/" * entry.is_dir()
    except OSError:  # a link to itself
        return entry.name


def _unfinished_beside(path: Path) -> Path:
    return path.with_name(_UNFINISHED + secrets.token_hex(8))


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    """An empty hidden file beside `target`. Afterwards it is gone, and the folder is synced."""
    draft = _unfinished_beside(target)
    with disk_errors("write", target):
        for attempts_left in reversed(range(_FOLDER_ATTEMPTS)):
            try:
                _make_folder(target.parent)
                draft.touch(exist_ok=False)
                break
            except FileNotFoundError:  # a delete tidied the empty folder away
                if not attempts_left:
                    raise
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            _sync_folder(target.parent)


def _fill(path: Path, data: bytes | memoryview | BinaryIO) -> None:
    with path.open("wb") as file:
        if isinstance(data, bytes | memoryview):
            file.write(data)
        else:
            shutil.copyfileobj(data, file, 1 << 20)
        file.flush()
        os.fsync(file.fileno())


def _link_if_free(source: Path, target: Path) -> bool:
    try:
        os.link(source, target)
    except FileExistsError:
        return False
    return True


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir()
        _sync_folder(folder.parent)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
