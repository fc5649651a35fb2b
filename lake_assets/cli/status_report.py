"""Prints the status of feeds, for people and as JSON."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from lake_assets.cli.session import Session
from lake_assets.errors import LakeError

MOST_LISTED = 20
MOST_EXPLAINED = 5


@dataclass
class StatusReport:
    """The statuses and errors of feeds, gathered while a command runs."""

    feeds: dict[str, dict[str, Any]] = field(default_factory=dict)
    errors: list[tuple[str, LakeError]] = field(default_factory=list)

    def add_error(self, feed: str, error: LakeError) -> None:
        if (feed, str(error)) not in [(name, str(seen)) for name, seen in self.errors]:
            self.errors.append((feed, error))

    @property
    def holds_something(self) -> bool:
        return any(d["state"] == "held" for feed in self.feeds.values() for d in feed["deliveries"])

    @property
    def error_code(self) -> int:
        codes = {error.exit_code for _, error in self.errors}
        return 2 if 2 in codes else max(codes, default=0)

    def print(
        self,
        session: Session,
        listed: dict[str, Collection[object]] | None = None,
        most: int | None = MOST_LISTED,
    ) -> None:
        """Prints the feeds, then the errors. `listed` narrows the tables to some delivery ids."""
        for name, error in self.errors:
            feed = self.feeds.setdefault(name, {"deliveries": []})
            feed["error"] = "\n".join(filter(None, [feed.get("error"), str(error)]))
        session.emit({"feeds": self.feeds})
        for name, feed in self.feeds.items():
            if not session.json and (feed.get("counts") or "error" not in feed):
                _print_feed(
                    session, name, feed, None if listed is None else listed.get(name, ()), most
                )
        for message in dict.fromkeys(str(error) for _, error in self.errors):
            session.warn(message)
        if not self.feeds:
            session.say("There are no feeds here. `lake add FEED SAMPLE` drafts one from a file.")


def _print_feed(
    session: Session,
    name: str,
    feed: dict[str, Any],
    listed: Collection[object] | None,
    most: int | None,
) -> None:
    deliveries = feed["deliveries"]
    counts: Counter[str] = Counter(feed.get("counts"))
    summary = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    rows = [d for d in deliveries if listed is None or d["id"] in listed]
    news = "nothing new; " if listed is not None and not rows and counts else ""
    session.say(f"{name}: {news}{summary or 'no files yet'}", bold=True)
    if most and (total := counts.total() if listed is None else len(rows)) > most:
        session.say(f"The last {most} of {total:,}; `lake status {name} --all` lists every one.")
        rows = rows[-most:]
    if rows:
        session.table(
            ("#", "file", "state", "rows", "note"),
            [(d["id"], d["file"], d["state"], f"{d['rows']:,}", _note(d)) for d in rows],
        )
    _print_held(session, name, [d for d in deliveries if d["state"] == "held"])
    if partly := [d for d in rows if d["state"] == "loaded" and d["quarantined"]]:
        session.say_lines(["", *partly[-1]["next"]])
    if feed.get("rebuilding"):
        session.say("A rebuild is unfinished. The tables stay as they were until it is.", "yellow")
    if rows or counts["held"]:
        session.say()


def _print_held(session: Session, name: str, held: list[dict[str, Any]]) -> None:
    """Files that are held for the same reasons are explained once."""
    alike: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for delivery in held:
        alike.setdefault(tuple(r["message"] for r in delivery["reasons"]), []).append(delivery)
    for first, *others in list(alike.values())[:MOST_EXPLAINED]:
        who = f"{first['file']} and {len(others):,} more are" if others else f"{first['file']} is"
        session.say_lines(["", f"{who} held:"], "red")
        session.say_lines(f"  - {line}" for line in first["why"])
        session.say_lines(f"  {step}" for step in first["next"])
        if others:
            session.say("  Without the file's name, approve and reject act on all that are held.")
    if len(alike) > MOST_EXPLAINED:
        session.say(f"\nOthers are held for other reasons: lake show {name} FILE")


def _note(delivery: dict[str, Any]) -> str:
    notes = [f"{delivery[key]:,} {key}" for key in ("quarantined", "filtered") if delivery[key]]
    notes += dict.fromkeys(reason["kind"].replace("_", " ") for reason in delivery["reasons"])
    if delivery["state"] == "loaded":
        notes += [f"{change['column']} {change['change']}" for change in delivery["changes"][:3]]
    if "waits_for" in delivery:
        notes.append(f"waits for {delivery['waits_for']}")
    return ", ".join(notes)
