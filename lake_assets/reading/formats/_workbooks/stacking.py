"""Several sheets as one table, in which each row has its sheet's name."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from lake_assets.errors import Unreadable, as_setting
from lake_assets.escaping import one_line
from lake_assets.reading.chunk import Chunk
from lake_assets.reading.formats._workbooks.cells import Sheet, SheetCells
from lake_assets.schema.names import LINE, PROBLEM

SHEET = "sheet"


def stacked(
    sheets: Sequence[tuple[Sheet, SheetCells]], read: Callable[[Sheet, SheetCells], Chunk | None]
) -> list[Chunk]:
    """Returns a chunk for each sheet. A sheet may lack columns or add some, but not both."""
    chunks: list[Chunk] = []
    seen: dict[str, None] = {}
    for sheet, cells in sheets:
        try:
            if chunk := read(sheet, cells):
                _check_names(chunk.names, [*seen])
                seen |= dict.fromkeys(chunk.names)
                name = pl.lit(sheet.name).alias(SHEET)
                data = chunk.frame.drop(LINE, PROBLEM).with_columns(name)
                frame = data.hstack(chunk.frame.select(LINE, PROBLEM))
                chunks.append(replace(chunk, frame=frame, strings=chunk.strings | {SHEET}))
        except Unreadable as error:
            error.args = (f"sheet {one_line(sheet.name)}: {error}",)
            raise
    return chunks


def _check_names(names: Sequence[str], seen: Sequence[str]) -> None:
    if SHEET in names:
        raise Unreadable(
            f"it has a column {SHEET} already, where the sheet's name would go; set "
            f"{as_setting(f'columns.own_{SHEET}.from', SHEET)}"
        )
    new, gone = [n for n in names if n not in seen], [n for n in seen if n not in names]
    if new and gone:
        raise Unreadable(
            f"it has the column {new[0]} and lacks {gone[0]}, unlike the sheets before it. If it "
            "is another table, leave it out of source.sheet; if those are one column, set "
            f"{as_setting(f'columns.{gone[0]}.from', new[0])}"
        )
