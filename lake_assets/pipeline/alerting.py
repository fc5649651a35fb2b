"""Words alerts: one message a feed and event, however many files it is about."""

from collections.abc import Sequence
from contextlib import suppress

from lake_assets.errors import ServiceError
from lake_assets.escaping import one_line, printable
from lake_assets.pipeline.forgetting import without_quotes
from lake_assets.pipeline.lane import Entries, Lane
from lake_assets.pipeline.records import Notice, digest, now
from lake_assets.services.alerts import Alert

FILES_IN_FULL = 20
EVENTS = {
    "held": "held",
    "drift": "changed the schema",
    "quarantined": "had rows quarantined",
    "duplicate": "came again and loaded nothing",
    "loaded": "loaded",
}


def send_notices(event: str, lane: Lane, entries: Entries) -> None:
    found = [
        # This process may have read the entry before a change of mask erased it.
        (number, without_quotes(notice) if number < lane.state.purged_at else notice)
        for number, entry in entries
        for notice in entry.notices
        if notice.event == event
    ]
    if found:
        lane.services.alerts.send(_alert(lane, event, found))


def _alert(lane: Lane, event: str, found: Sequence[tuple[int, Notice]]) -> Alert:
    notices = [notice for _, notice in found]
    what = one_line(notices[0].file) if len(notices) == 1 else f"{len(notices):,} files"
    changes = [change for notice in notices for change in notice.changes]
    shown = [notice for i, notice in enumerate(notices) if i < FILES_IN_FULL or notice.changes]
    paragraphs = ["\n  ".join(map(one_line, [notice.file, *notice.lines])) for notice in shown]
    if rest := len(notices) - len(shown):
        paragraphs.append(f"And {rest:,} more: {lane.feed.command('status')}")
    return Alert(
        id=digest(lane.name, event, found[0][0], found[-1][0]),
        time=now(),
        feed=lane.name,
        event=event,
        subject=f"{lane.name}: {what} {EVENTS[event]}",
        message="\n\n".join(paragraphs),
        files=tuple(notice.file for notice in notices),
        owners=lane.settings.owners,
        also=("drift",) if changes and event != "drift" else (),
        changes=tuple(change.to_json() for change in changes),
    )


def alert_once(
    lane: Lane, event: str, subject: str, message: str, occasion: str, topic: str | None = None
) -> None:
    """Sends an alert that is not in the log, unless the topic's last had the same occasion."""
    if lane.notes.get(topic := topic or event) != occasion:
        id, owners = digest(lane.name, event, occasion, lane.state.head), lane.settings.owners
        subject, message = one_line(f"{lane.name}: {subject}"), printable(message)
        lane.services.alerts.send(
            Alert(id, now(), lane.name, event, subject, message, owners=owners)
        )
        lane.note(**{topic: occasion})


def alert_failure(lane: Lane, event: str, cause: str, topic: str | None = None) -> None:
    """Never raises: the failure itself matters more, and may be the same outage."""
    subject = "the warehouse is behind" if event == "warehouse_failed" else "a run failed"
    message = f"{cause}\n\nNothing is lost. When the cause is mended: {lane.feed.command('run')}"
    with suppress(ServiceError):
        alert_once(lane, event, subject, message, digest(cause), topic)
