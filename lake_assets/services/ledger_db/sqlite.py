"""The ledger as a file on this machine."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from lake_assets.errors import ServiceError
from lake_assets.services.disk import SqliteFile
from lake_assets.services.ledger_db import FORMAT_VERSION

_SCHEMA = (
    "CREATE TABLE identity AS SELECT lower(hex(randomblob(16))) AS id",
    "CREATE TABLE entries (feed TEXT, number INTEGER, body BLOB, PRIMARY KEY (feed, number))",
    "CREATE TABLE notes (feed TEXT, name TEXT, value TEXT, PRIMARY KEY (feed, name))",
    "CREATE TABLE snapshots (feed TEXT PRIMARY KEY, body BLOB)",
)
_PAGE = 64


class SqliteLedger:
    """A `Ledger` in a SQLite file."""

    def __init__(self, path: Path) -> None:
        self._file = SqliteFile(path, _SCHEMA, FORMAT_VERSION)

    def __str__(self) -> str:
        return str(self._file.path)

    def identity(self) -> str:
        with self._file.writing() as db:
            return db.execute("SELECT id FROM identity").fetchone()[0]

    def assume_identity(self, identity: str) -> None:
        with self._file.writing() as db:
            db.execute("UPDATE identity SET id = ?", (identity,))

    def append(self, feed: str, number: int, body: bytes) -> bool:
        with self._file.writing() as db:
            insert = "INSERT OR IGNORE INTO entries VALUES (?, ?, ?)"
            return db.execute(insert, (feed, number, body)).rowcount == 1

    def overwrite(self, feed: str, number: int, body: bytes) -> None:
        with self._file.writing() as db:
            update = "UPDATE entries SET body = ? WHERE feed = ? AND number = ?"
            db.execute(update, (body, feed, number))

    def truncate(self, feed: str, after: int) -> None:
        with self._file.writing() as db:
            db.execute("DELETE FROM snapshots WHERE feed = ?", (feed,))
            db.execute("DELETE FROM entries WHERE feed = ? AND number > ?", (feed, after))

    def entries(self, feed: str, after: int = 0) -> Iterator[tuple[int, bytes]]:
        select = (
            "SELECT number, body FROM entries WHERE feed = ? AND number > ? ORDER BY number LIMIT ?"
        )
        while True:
            # By pages, so that a slow consumer holds no lock.
            with self._file.reading() as db:
                page = db.execute(select, (feed, after, _PAGE)).fetchall()
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1][0]

    def entry(self, feed: str, number: int) -> bytes:
        with self._file.reading() as db:
            select = "SELECT body FROM entries WHERE feed = ? AND number = ?"
            if row := db.execute(select, (feed, number)).fetchone():
                return row[0]
        raise ServiceError(f"{self} has no entry {number} for {feed}.")

    def checkpoints(self, feed: str) -> dict[str, str]:
        with self._file.reading() as db:
            return dict(db.execute("SELECT name, value FROM notes WHERE feed = ?", (feed,)))

    def save_checkpoints(self, feed: str, values: Mapping[str, str | None]) -> None:
        with self._file.writing() as db:
            for name, value in values.items():
                if value is None:
                    db.execute("DELETE FROM notes WHERE feed = ? AND name = ?", (feed, name))
                else:
                    db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (feed, name, value))

    def swap_checkpoint(self, feed: str, name: str, old: str, new: str) -> bool:
        with self._file.writing() as db:
            select = "SELECT value FROM notes WHERE feed = ? AND name = ?"
            if unchanged := (db.execute(select, (feed, name)).fetchone() or ("",))[0] == old:
                db.execute("REPLACE INTO notes VALUES (?, ?, ?)", (feed, name, new))
            return unchanged

    def snapshot(self, feed: str) -> bytes | None:
        with self._file.reading() as db:
            row = db.execute("SELECT body FROM snapshots WHERE feed = ?", (feed,)).fetchone()
        return row[0] if row else None

    def save_snapshot(self, feed: str, body: bytes) -> None:
        with self._file.writing() as db:
            db.execute("REPLACE INTO snapshots VALUES (?, ?)", (feed, body))
