"""What has been copied from a server into a landing folder.

It is kept in the lake's storage, and so outlives a lost ledger. Losing it costs only a second
copy of each file, which the ledger knows by its hash.
"""

import time

import msgspec

from lake_assets.config.fetch import Fetch
from lake_assets.errors import FileChanged, ServiceError
from lake_assets.ledger.entries import digest
from lake_assets.services.storage import Store, StoredFile


class SeenVersion(msgspec.Struct, frozen=True, array_like=True):
    """The last version of a file that was seen on the server."""

    etag: str
    first_seen: float
    sha256: str = ""
    """Empty until it has been copied."""


class FetchHistory:
    """By name, the files of one server folder. Feeds that land them in one place share it."""

    def __init__(self, store: Store, settings: Fetch, landing: str) -> None:
        self.key = digest(*settings.address, landing)
        self._store, self._name = store, f"_fetched/{self.key}.json"
        self._saved: dict[str, SeenVersion] = {}
        self._versions: dict[str, SeenVersion] = {}

    def load(self) -> "FetchHistory":
        try:
            text = self._store.read(self._name)
            self._saved = msgspec.json.decode(text, type=dict[str, SeenVersion])
        except FileChanged:
            self._saved = {}
        except msgspec.DecodeError:
            raise ServiceError(
                f"{self._store.url(self._name)} is damaged. Delete it: files are then copied "
                "again, and none loads twice."
            ) from None
        self._versions = dict(self._saved)
        return self

    def save(self) -> None:
        if self._versions != self._saved:
            self._store.write(self._name, msgspec.json.encode(self._versions))
            self._saved = dict(self._versions)

    @property
    def names(self) -> list[str]:
        return list(self._versions)

    def has_seen(self, file: StoredFile) -> bool:
        return file.name in self._versions and self._versions[file.name].etag == file.etag

    def sha256_of(self, file: StoredFile) -> str:
        """Returns the hash of this version's copy; empty if there has been none."""
        return self._versions[file.name].sha256 if self.has_seen(file) else ""

    def still_for(self, file: StoredFile) -> float:
        """Returns the seconds since it changed. A server's clock may be ahead of ours."""
        seen = self._versions[file.name].first_seen if self.has_seen(file) else time.time()
        return max(0, time.time() - min(seen, file.modified))

    def note(self, file: StoredFile, sha256: str = "") -> None:
        first = self._versions[file.name].first_seen if self.has_seen(file) else time.time()
        self._versions[file.name] = SeenVersion(file.etag, first, sha256)

    def note_deleted(self, file: StoredFile) -> None:
        """Keeps only its name, since whatever next has that name is another file."""
        self._versions[file.name] = SeenVersion("", 0)
