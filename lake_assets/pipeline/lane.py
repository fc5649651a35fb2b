"""One feed together with the services that it runs on."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from lake_assets.config.loading import Feed
from lake_assets.errors import FileChanged, ServiceError
from lake_assets.pipeline.log import Conflict, Log
from lake_assets.pipeline.mirror import Mirror
from lake_assets.pipeline.records import Entry, digest
from lake_assets.pipeline.state import State
from lake_assets.services.connect import Services
from lake_assets.services.storage import Store

if TYPE_CHECKING:
    from lake_assets.engines.engine import Engine
    from lake_assets.engines.parquet import Writer

T = TypeVar("T")
Entries = Sequence[tuple[int, Entry]]
MOST_ATTEMPTS = 30


class Lane:
    def __init__(self, feed: Feed, services: Services) -> None:
        self.feed = feed
        self.name = feed.name
        self.settings = feed.settings
        self.services = services
        self.holds_lease = False
        self.positions_checked = False
        self._run = ""

    @cached_property
    def log(self) -> Log:
        mirror = Mirror(self.store, self.name)
        return Log(self.services.ledger, self.name, mirror, self.feed.command("recover"))

    @property
    def state(self) -> State:
        return self.log.state

    @property
    def store(self) -> Store:
        return self.services.storage

    @cached_property
    def notes(self) -> dict[str, str]:
        return self.services.ledger.notes(self.name)

    def note(self, **notes: str | None) -> None:
        if changed := {k: text for k, text in notes.items() if self.notes.get(k) != text}:
            self.services.ledger.set_notes(self.name, changed)
            merged = self.notes | changed
            self.notes = {key: text for key, text in merged.items() if text is not None}

    def refresh(self) -> bool:
        self.notes = self.services.ledger.notes(self.name)
        return self.log.refresh()

    def is_behind(self, follower: str) -> bool:
        return int(self.notes.get(follower, 0)) < self.state.head

    def follow(self, follower: str, act: Callable[["Lane", Entries], None]) -> None:
        """Each follower keeps its own place in the log, and after a crash may repeat itself."""
        if entries := list(self.log.since(int(self.notes.get(follower, 0)))):
            act(self, entries)
            self.note(**{follower: str(entries[-1][0])})

    def until_won(self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt` when another writer commits first, or tidies files from under it."""
        for _ in range(MOST_ATTEMPTS):
            try:
                return attempt()
            except Conflict:
                self.refresh()
            except FileChanged:
                if not self.refresh():
                    raise
        raise ServiceError(f"Other runs keep writing to {self.name} first. Run again.")

    @cached_property
    def fingerprint(self) -> str:
        """Changes with any setting that could change a verdict."""
        ignored = {"description", "owners", "expect", "warehouse", "engine"}
        settings = self.settings.model_dump_json(exclude=ignored, exclude_defaults=True)
        return digest(settings, self.feed.rules_text)

    @property
    def staging(self) -> str:
        return f"_staging/{self.name}"

    def staging_writer(self) -> "Writer":
        """Its files are dead, and swept, once the next entry exists and does not name them."""
        from lake_assets.engines.parquet import Writer

        key, number = self.settings.row_key, self.state.head + 1
        return Writer(self.store, self.staging, number, key, self.settings.order_by, self._run)

    @contextmanager
    def scratch(self) -> Iterator[None]:
        """Deletes what this run stages inside it, unless `keep_staged` is reached."""
        self._run = run = secrets.token_hex(4)
        try:
            yield
        finally:
            if self._run == run:
                with suppress(ServiceError):  # the next entry sweeps them anyway
                    staged = [file.name for file in self.store.list(self.staging)]
                    self.store.delete(name for name in staged if f"-{run}" in name)

    def keep_staged(self) -> None:
        self._run = ""

    @cached_property
    def engine(self) -> "Engine":
        from lake_assets.engines.opening import open_engine

        return open_engine(self.feed.engine, self.services)
