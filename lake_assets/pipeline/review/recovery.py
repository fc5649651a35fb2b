"""Makes a lost or stale ledger whole from the log's mirror, and gives up what neither knows."""

from dataclasses import dataclass
from itertools import takewhile

from lake_assets.engines.data_files import entry_number
from lake_assets.ledger.entries import Decision, Entry, now
from lake_assets.ledger.log import read_mirrored
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.notify.followers import skip_messages
from lake_assets.pipeline.parallel import in_parallel
from lake_assets.pipeline.publish.delta_table import DeltaTable
from lake_assets.pipeline.publish.positions import warehouse_positions
from lake_assets.services.ledger_db import Position

_ENTRIES_AT_ONCE = 256


@dataclass(frozen=True)
class MissingEntries:
    """The entries that the ledger is to take from the mirror."""

    shared: int
    """The last entry that both have."""
    last: int
    dropped: int
    """Entries of the ledger's own after the shared one. Nothing in storage has followed them."""

    def describe(self, feed: str) -> str:
        text = (
            f"{feed}: entries {self.shared + 1:,} to {self.last:,} will be copied into the ledger"
        )
        return text + (
            f", in place of {self.dropped:,} from another history." if self.dropped else "."
        )


@dataclass(frozen=True)
class UnloggedRows:
    """What holds rows that are in neither the ledger nor the mirror."""

    tables: dict[str, Position]
    files: list[str]

    def __bool__(self) -> bool:
        return bool(self.tables or self.files)

    def describe(self, feed: str) -> str:
        lines = [f"{feed}: some rows were loaded by entries that no log has any more."]
        lines += [f"  {table} will be made again without them." for table in self.tables]
        lines += [f"  {len(self.files):,} curated or quarantined files will be deleted."] * bool(
            self.files
        )
        lines.append(
            "Their raw files load again if they are in the source. Copy archived ones back."
        )
        return "\n".join(lines)


def find_missing_entries(ctx: FeedContext) -> MissingEntries | None:
    """Returns the mirror's entries that the ledger lacks, if there are any."""
    log, last = ctx.log, max(ctx.log.mirror.numbers(), default=0)

    def differs(number: int) -> bool:
        entry = read_mirrored(log.mirror, number, log.mirror.read(number))
        return not log.includes(Position(number, entry.identity))

    common = min(last, ctx.state.head)
    shared = common - len(list(takewhile(differs, range(common, 0, -1))))
    return MissingEntries(shared, last, ctx.state.head - shared) if shared < last else None


def copy_missing_entries(ctx: FeedContext, plan: MissingEntries) -> None:
    """Copies entries into the ledger. It can be repeated, and leaves the context stale."""
    ledger, mirror = ctx.services.ledger, ctx.log.mirror
    ctx.services.claim_storage()
    with ctx.lease():
        if plan.dropped:
            ctx.checkpoints.clear_all()
            ledger.truncate(ctx.name, plan.shared)
        skip_messages(ctx, plan.last)
        for start in range(plan.shared + 1, plan.last + 1, _ENTRIES_AT_ONCE):
            numbers = range(start, min(start + _ENTRIES_AT_ONCE, plan.last + 1))
            bodies = in_parallel(ctx.store, mirror.read, numbers)
            for number, body in zip(numbers, bodies, strict=True):
                read_mirrored(mirror, number, body)
                ledger.append(ctx.name, number, body or b"")


def find_unlogged_rows(ctx: FeedContext) -> UnloggedRows:
    with ctx.lease():
        tables = [DeltaTable(ctx.store, name) for name in ctx.feed.tables]
        positions = {f"The Delta table {table.url}": table.position for table in tables}
        for name, position in warehouse_positions(ctx).items():
            positions[f"The warehouse table {name}"] = position
        stored = [
            file.name
            for area in ("curated", "quarantine")
            for file in ctx.store.list(f"{area}/{ctx.name}")
            if entry_number(file.name)
        ]
        ctx.refresh()
        named = {file.name for _, entry in ctx.log.since(0) for file in entry.added}
        return UnloggedRows(
            {
                table: position
                for table, position in positions.items()
                if not (position in ctx.state.abandoned or ctx.log.includes(position))
            },
            [name for name in stored if name not in named],
        )


def record_recovery(ctx: FeedContext, unlogged: UnloggedRows, by: str, reason: str | None) -> None:
    """Commits who recovered the feed, and that tables with unlogged rows must be made again."""
    ctx.services.claim_storage()
    with ctx.lease():
        entry = Entry(
            abandoned=list(unlogged.tables.values()),
            rewrite=bool(unlogged.tables),
            decision=Decision("recover", by, now(), reason),
        )
        ctx.retry_on_conflict(lambda: ctx.log.commit(entry))
        ctx.store.delete(unlogged.files)
