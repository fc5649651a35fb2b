"""Makes a lost or stale ledger whole from the log's mirror, and gives up what neither knows."""

from dataclasses import dataclass
from itertools import takewhile

from lake_assets.engines.files import entry_number
from lake_assets.pipeline.announce import skip_messages
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.lease import lease
from lake_assets.pipeline.log import read_mirrored
from lake_assets.pipeline.positions import warehouse_positions
from lake_assets.pipeline.raw import in_parallel
from lake_assets.pipeline.records import Decision, Entry, now
from lake_assets.services.ledger import Position

_ENTRIES_AT_ONCE = 256


@dataclass(frozen=True)
class Replay:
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
class Strays:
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


def plan_replay(lane: Lane) -> Replay | None:
    log, last = lane.log, max(lane.log.mirror.numbers(), default=0)

    def differs(number: int) -> bool:
        entry = read_mirrored(log.mirror, number, log.mirror.read(number))
        return not log.includes(Position(number, entry.identity))

    common = min(last, lane.state.head)
    shared = common - len(list(takewhile(differs, range(common, 0, -1))))
    return Replay(shared, last, lane.state.head - shared) if shared < last else None


def replay(lane: Lane, plan: Replay) -> None:
    """Copies the entries. It can be repeated after an interruption; the lane is stale after it."""
    ledger, mirror = lane.services.ledger, lane.log.mirror
    lane.services.claim_storage()
    with lease(lane):
        if plan.dropped:
            lane.note(**dict.fromkeys(lane.notes.keys() - {"lease"}))
            ledger.truncate(lane.name, plan.shared)
        skip_messages(lane, plan.last)
        for start in range(plan.shared + 1, plan.last + 1, _ENTRIES_AT_ONCE):
            numbers = range(start, min(start + _ENTRIES_AT_ONCE, plan.last + 1))
            bodies = in_parallel(lane.store, mirror.read, numbers)
            for number, body in zip(numbers, bodies, strict=True):
                read_mirrored(mirror, number, body)
                ledger.append(lane.name, number, body or b"")


def find_strays(lane: Lane) -> Strays:
    with lease(lane):
        tables = [DeltaTable(lane.store, name) for name in lane.feed.tables]
        positions = {f"The Delta table {table.url}": table.applied for table in tables}
        for name, position in warehouse_positions(lane).items():
            positions[f"The warehouse table {name}"] = position
        stored = [
            file.name
            for area in ("curated", "quarantine")
            for file in lane.store.list(f"{area}/{lane.name}")
            if entry_number(file.name)
        ]
        lane.refresh()
        named = {file.name for _, entry in lane.log.since(0) for file in entry.added}
        return Strays(
            {
                table: position
                for table, position in positions.items()
                if not (position in lane.state.abandoned or lane.log.includes(position))
            },
            [name for name in stored if name not in named],
        )


def record_recovery(lane: Lane, strays: Strays, by: str, reason: str | None) -> None:
    """Commits who recovered the feed, and that its stray tables are to be made again."""
    lane.services.claim_storage()
    with lease(lane):
        entry = Entry(
            abandoned=list(strays.tables.values()),
            rewrite=bool(strays.tables),
            decision=Decision("recover", by, now(), reason),
        )
        lane.until_won(lambda: lane.log.commit(entry))
        lane.store.delete(strays.files)
