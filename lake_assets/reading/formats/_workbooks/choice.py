"""Chooses the sheets to read."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from lake_assets.errors import Unreadable, as_setting, did_you_mean
from lake_assets.escaping import one_line
from lake_assets.reading.formats._workbooks.cells import Sheet, SheetCells

_MOST_OFFERED = 5


class SheetChoice(NamedTuple):
    """The sheets to read, each with its cells as text."""

    read: list[tuple[Sheet, SheetCells]]
    unread: tuple[str, ...]
    """The names of the others, but for those that are known to be empty."""
    by_glob: bool = False


def choose_sheets(sheets: Mapping[str, Sheet], wanted: str | None) -> SheetChoice:
    """Returns the sheet of that name, or the visible ones that fit the glob, or the only table."""
    by_glob = wanted is not None and any(sign in wanted for sign in "*?[")
    if wanted is not None and wanted in sheets:
        found, by_glob = [sheets[wanted]], False
    else:
        named = [s for name, s in sheets.items() if wanted is None or fnmatchcase(name, wanted)]
        if wanted is not None and not named:
            raise Unreadable(
                f"it has no sheet `{wanted}`.{did_you_mean(wanted, sheets)} "
                f"Its sheets: {one_line(', '.join(sheets))}"
            )
        found = [sheet for sheet in named if sheet.is_visible] or named
    used = [(sheet, cells) for sheet in found if (cells := sheet.texts()).width]
    empty = {sheet.name for sheet in found} - {sheet.name for sheet, _ in used}
    if wanted is None:
        # Beside a table, a sheet with one column is a page of notes.
        used = [(sheet, cells) for sheet, cells in used if cells.width > 1] or used
        if len(used) > 1:
            raise _several([sheet.name for sheet, _ in used])
    settled = empty | {sheet.name for sheet, _ in used}
    unread = tuple(name for name in sheets if name not in settled)
    if not used and wanted is None and (hidden := [n for n in unread if sheets[n].texts().width]):
        raise Unreadable(f"only hidden sheets hold data; set {_each(hidden)}")
    return SheetChoice(used, unread, by_glob)


def _several(names: list[str]) -> Unreadable:
    return Unreadable(
        f"several sheets hold data ({one_line(', '.join(names))}); set "
        f"{as_setting('source.sheet', '*')} to read them as one table, or {_each(names)}"
    )


def _each(names: list[str]) -> str:
    return ", or ".join(one_line(as_setting("source.sheet", n)) for n in names[:_MOST_OFFERED])
