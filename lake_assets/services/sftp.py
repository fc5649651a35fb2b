"""A folder on an SFTP server, whose host key has been verified."""

import asyncio
import logging
import posixpath
import shlex
import stat
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, BinaryIO, TypeVar, cast

from lake_assets.config.fetch import Fetch
from lake_assets.errors import ConfigError, FileChanged, ServiceError, first_line
from lake_assets.escaping import one_line
from lake_assets.services.storage import StoredFile

try:
    import asyncssh
    from anyio.from_thread import BlockingPortal, start_blocking_portal
except ImportError:
    raise ConfigError("source.fetch needs an extra: pip install 'lake-assets[sftp]'") from None

T = TypeVar("T")
TIMEOUT_SECONDS = 60.0
"""For one request, or one read."""
READ_BYTES = 1 << 20
MAX_ENTRIES = 1_000_000
MAX_DEPTH = 32

asyncssh.set_log_level(logging.WARNING)  # it would log every request in a Dagster run


class Refused(ServiceError):
    """The server refused one request, and the connection is still good."""


class TimedOut(ServiceError):
    """The server did not answer in time."""


@dataclass
class RemoteListing:
    """The files below a folder, and why any part of it is left out."""

    files: list[StoredFile] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)
    entries: int = 0


class SftpFolder:
    """An open session. Names are relative to the folder. Failures are `ServiceError`."""

    def __init__(self, settings: Fetch, portal: BlockingPortal, timeout: float) -> None:
        self._settings, self._portal, self._timeout = settings, portal, timeout
        self._client: asyncssh.SFTPClient

    def list(self, seconds: float | None = None) -> RemoteListing:
        """Lists every regular file, within so many seconds. Links to folders are not followed."""
        listing = RemoteListing()
        self._call("list", "", lambda: self._walk("", listing), seconds or 10 * self._timeout)
        return listing

    def stat(self, name: str) -> StoredFile | None:
        with suppress(FileChanged):
            found = self._call("read", name, lambda: self._client.stat(self._path(name)))
            return _described(name, found)
        return None

    @contextmanager
    def open(self, file: StoredFile) -> Iterator[BinaryIO]:
        """Yields a stream of that version. If it has changed, `read` raises before the end."""
        name, done = file.name, 0
        handle = self._call("read", name, lambda: self._client.open(self._path(name), "rb"))

        def next_part(size: int) -> bytes:
            nonlocal done
            part = cast(bytes, self._call("read", name, lambda: handle.read(size, done)))
            done += len(part)
            if done > file.size or (done < file.size and not part):
                raise self._changed(file, done)
            return part

        def read(size: int = -1) -> bytes:
            parts, end = [], file.size if size < 0 else min(file.size, done + size)
            while done < end:
                parts.append(next_part(min(READ_BYTES, end - done)))
            if done == file.size and self.stat(name) != file:
                raise self._changed(file, done)
            return b"".join(parts)

        try:
            yield cast(BinaryIO, SimpleNamespace(read=read))
        finally:
            with suppress(ServiceError):
                self._call("read", name, handle.close, min(self._timeout, 5))

    def delete_version(self, file: StoredFile) -> bool:
        """Deletes the file, unless it has changed. SFTP cannot do both in one request."""
        if self.stat(file.name) != file:
            return False
        with suppress(FileChanged):
            self._call("delete", file.name, lambda: self._client.remove(self._path(file.name)))
        return True

    def url(self, name: str = "") -> str:
        return one_line(posixpath.join(self._settings.url, name) if name else self._settings.url)

    @contextmanager
    def _logged_in(self, options: dict[str, Any]) -> Iterator[None]:
        user, host, port, _ = self._settings.address
        connection = self._call(
            "connect to", "", lambda: asyncssh.connect(host, port, username=user, **options)
        )
        try:
            self._client = self._call("open", "", connection.start_sftp_client)
            yield
        finally:
            self._portal.call(connection.close)
            with suppress(ServiceError):
                self._call("close", "", connection.wait_closed, 1)

    async def _walk(self, folder: str, listing: RemoteListing) -> None:
        below = []
        async for entry in self._client.scandir(self._path(folder)):
            listing.entries += 1
            if listing.entries > MAX_ENTRIES or folder.count("/") >= MAX_DEPTH:
                raise ServiceError(
                    f"{self.url()} has more than {MAX_ENTRIES:,} entries or {MAX_DEPTH} levels, "
                    "which is the limit."
                )
            own = cast(bytes, entry.filename).decode(errors="replace")
            name, attributes = posixpath.join(folder, own), entry.attrs
            if own in (".", "..", "lost+found"):
                continue
            if not own or {"/", "\0", "\ufffd"} & {*own}:
                listing.faults.append(
                    f"{self.url(folder)} lists `{one_line(own)}`, which is not a plain UTF-8 name. "
                    "The sender must rename it."
                )
            elif stat.S_ISDIR(attributes.permissions or 0):
                below += [] if own.startswith(".") else [name]
            else:
                if not _described(name, attributes):  # a link, or a listing with few details
                    with suppress(asyncssh.SFTPNoSuchFile, asyncssh.SFTPPermissionDenied):
                        attributes = await self._client.stat(self._path(name))
                listing.files += filter(None, [_described(name, attributes)])
        for name in below:
            try:
                await self._walk(name, listing)
            except asyncssh.SFTPNoSuchFile:
                continue
            except asyncssh.SFTPPermissionDenied:
                listing.faults.append(f"Cannot list {self.url(name)}: permission denied.")

    def _path(self, name: str) -> bytes:
        folder = self._settings.address.folder
        return (posixpath.join(folder, name) if name else folder).encode()

    def _changed(self, file: StoredFile, read: int) -> ServiceError:
        if self.stat(file.name) == file:
            return Refused(f"{self.url(file.name)} gave {read:,} of its {file.size:,} bytes.")
        return FileChanged(f"{self.url(file.name)} changed while it was being read.")

    def _call(
        self, verb: str, name: str, request: Callable[[], Awaitable[T]], seconds: float = 0
    ) -> T:
        async def in_time() -> T:
            async with asyncio.timeout(seconds or self._timeout):
                return await request()

        try:
            return self._portal.call(in_time)
        except (asyncssh.Error, OSError) as error:
            raise self._failure(verb, name, error) from None

    def _failure(self, verb: str, name: str, error: Exception) -> ServiceError:
        kind, cause = ServiceError, one_line(first_line(error)).rstrip(".")
        if isinstance(error, asyncssh.HostKeyNotVerifiable):
            _, host, port, _ = self._settings.address
            cause = (
                f"its host key is not one that {self._settings.known_hosts} has for it, so nothing "
                "was sent. If the key is new or has changed, confirm its fingerprint with the "
                f"server's owner, and record it: {_keyscan(host, port, self._settings.known_hosts)}"
            )
            return ServiceError(f"Cannot {verb} {self.url()}: {cause}")
        if isinstance(error, asyncssh.PermissionDenied):
            cause = "the server refused the user's key or password"
        elif isinstance(error, TimeoutError):
            kind, cause = TimedOut, "the server did not answer in time"
        elif isinstance(error, ConnectionRefusedError):
            cause = "the connection was refused"
        elif isinstance(error, _LOST):
            cause = "the connection was lost"
        elif isinstance(error, asyncssh.SFTPError):
            kind = FileChanged if name and isinstance(error, asyncssh.SFTPNoSuchFile) else Refused
        return kind(f"Cannot {verb} {self.url(name)}: {cause}.")


_LOST = (
    ConnectionError,
    asyncssh.ConnectionLost,
    asyncssh.SFTPConnectionLost,
    asyncssh.SFTPNoConnection,
)


@contextmanager
def sftp_folder(
    settings: Fetch, locate: Callable[[str], str], timeout: float | None = None
) -> Iterator[SftpFolder]:
    """Logs in. `locate` resolves the paths of the key files."""
    options = {
        "known_hosts": _known_hosts(settings, locate),
        "client_keys": _private_keys(settings, locate),
        "password": settings.password and settings.password.get_secret_value(),
        # Nothing of this machine's user takes part: no ~/.ssh/config, agent or Kerberos ticket.
        "config": None,
        "agent_path": None,
        "gss_host": None,
        "x509_trusted_certs": None,
    }
    with start_blocking_portal() as portal:
        folder = SftpFolder(settings, portal, timeout or TIMEOUT_SECONDS)
        with folder._logged_in(options):
            yield folder


def _known_hosts(settings: Fetch, locate: Callable[[str], str]) -> asyncssh.SSHKnownHosts:
    (_, host, port, _), path = settings.address, settings.known_hosts
    try:
        return asyncssh.read_known_hosts(locate(path))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not in OpenSSH's format"
        raise ConfigError(
            f"source.fetch.known_hosts: cannot read {path}: {cause}. Record the server's key, and "
            f"confirm its fingerprint with the server's owner: {_keyscan(host, port, path)}"
        ) from None


def _private_keys(settings: Fetch, locate: Callable[[str], str]) -> list[asyncssh.SSHKey] | None:
    if not (path := settings.private_key_path):
        return None
    secret = settings.private_key_password
    passphrase = secret.get_secret_value() if secret else None
    try:
        return [asyncssh.read_private_key(locate(path), passphrase)]
    except (OSError, ValueError) as error:
        cause = "it is not a private key, or `private_key_password` does not open it"
        cause = error.strerror or cause if isinstance(error, OSError) else cause
        # The value is not shown, since it may be the key itself in place of its path.
        raise ConfigError(f"Cannot read source.fetch.private_key_path: {cause}.") from None


def _keyscan(host: str, port: int, path: str) -> str:
    target = f"~/{shlex.quote(path[2:])}" if path.startswith("~/") else shlex.quote(path)
    return f"ssh-keyscan -p {port} {shlex.quote(host)} >> {target}"


def _described(name: str, attributes: asyncssh.SFTPAttrs) -> StoredFile | None:
    """Returns a regular file's version, which SFTP tells only by size and time."""
    kind, size = stat.S_IFMT(attributes.permissions or 0), attributes.size
    if kind not in (0, stat.S_IFREG) or size is None:
        return None
    return StoredFile(name, size, f"{attributes.mtime}-{size}", attributes.mtime or 0)
