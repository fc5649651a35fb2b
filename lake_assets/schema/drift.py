"""How an arriving schema differs from the agreed one, and what the agreed one becomes."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lake_assets.schema.columns import Column
from lake_assets.schema.types import widen

_ALIKE = 0.65


@dataclass(frozen=True, slots=True)
class Change:
    """One column that was added, dropped or retyped. Stored in the ledger."""

    change: Literal["added", "dropped", "retyped"]
    column: str
    old: str | None = None
    new: str | None = None
    harmless: bool = False
    """It is reported, but holds nothing under any policy."""
    optional: bool = False
    """The dropped column may be absent, and is reported only as an added one looks like it."""

    def describe(self) -> str:
        if self.change == "added":
            return f"column {self.column} was added ({self.new})"
        if self.change == "dropped":
            return f"column {self.column} was dropped"
        return f"column {self.column} was retyped from {self.old} to {self.new}"

    def to_json(self) -> dict[str, str | None]:
        return {"change": self.change, "column": self.column, "from": self.old, "to": self.new}


def diff(old: Mapping[str, str], new: Mapping[str, str]) -> list[Change]:
    """Every difference between two schemas, but for column order."""
    return [
        *(Change("retyped", n, old[n], new[n]) for n in new if old.get(n, new[n]) != new[n]),
        *(Change("dropped", n, old=kind) for n, kind in old.items() if n not in new),
        *(Change("added", n, new=kind) for n, kind in new.items() if n not in old),
    ]


def drift(
    agreed: Sequence[Column], declared: Sequence[Column], arrived: Sequence[Column]
) -> list[Change]:
    """Returns the changes that a drift policy judges. Those that the feed declares are harmless."""
    before = {column.name: column for column in agreed}
    asked = {column.name: column for column in declared}
    now = {column.name: column for column in arrived}
    old = {n: c.type for n, c in (asked | before).items() if n in before or n not in now}
    new = {name: column.type for name, column in now.items()}
    turned_to_digits = {
        name
        for name, column in now.items()
        if column.digits and old.get(name) == "string" and name not in asked
        if not (before[name].digits or before[name].blank)
    }
    changes, absent = [], []
    for change in diff(old, new | dict.fromkeys(turned_to_digits, "bigint")):
        name = change.column
        if change.change == "dropped":
            if all(known[name].required for known in (before, asked) if name in known):
                changes.append(change)
            else:
                absent.append((asked | before)[name])
        elif change.change == "added":
            if agreed:
                changes.append(replace(change, harmless=name in asked))
        elif not (before[name].blank or now[name].blank):
            cast = name in asked and not asked[name].blank
            changes.append(replace(change, harmless=cast or name in turned_to_digits))
    explained = suggest_renames(changes) if absent else {}
    added = [now[c.column] for c in changes if c.change == "added" and not c.harmless]
    return changes + [
        Change("dropped", gone.name, old=gone.type, optional=True)
        for gone in absent
        if any(_may_replace(new, gone) for new in added if new.name not in explained)
    ]


def _may_replace(new: Column, old: Column) -> bool:
    """Whether it looks like `old` under another name. `q2` after `q1` is the next of a series."""
    is_series = re.sub(r"\d+", "0", new.name) == re.sub(r"\d+", "0", old.name)
    is_same_kind = new.type == old.type or widen(old.type, new.type) != "string"
    fits = is_same_kind or new.blank or old.blank
    return fits and not is_series and _likeness(new.name, old.name) >= _ALIKE


def evolve(
    agreed: Sequence[Column],
    declared: Sequence[Column],
    arrived: Sequence[Column],
    read_as: Mapping[str, str],
) -> tuple[Column, ...]:
    """The agreed schema once `arrived` has loaded."""
    now = {column.name: column for column in arrived}
    asked = {column.name: column for column in declared}
    result: dict[str, Column] = {}
    for old in agreed:
        new = now.get(old.name)
        if new is None:
            result[old.name] = replace(old, required=False)
        elif old.blank or old.type != read_as[old.name]:
            blank = old.blank and new.blank
            result[old.name] = replace(
                new, type=read_as[old.name], required=old.required, blank=blank
            )
        else:
            kept = replace(old, commas=True) if new.commas and not old.commas else old
            turned = new.day_first not in (None, old.day_first)
            result[old.name] = replace(kept, day_first=new.day_first) if turned else kept
    for name, new in now.items():
        required = asked[name].required if name in asked else not agreed
        result.setdefault(name, replace(new, type=read_as[name], required=required))
    for name, absent in asked.items():
        result.setdefault(name, replace(absent, required=False, blank=True))
    return tuple(result.values())


def suggest_renames(changes: Sequence[Change]) -> dict[str, str]:
    """For an added column that looks like a dropped one, its old name."""
    dropped = {c.column: c.old for c in changes if c.change == "dropped"}
    added = {c.column: c.new for c in changes if c.change == "added"}
    scored = [(_likeness(new, old), new, old) for new in added for old in dropped]
    renames: dict[str, str] = {}
    for likeness, new, old in sorted(scored, reverse=True):
        lone_pair = len(scored) == 1 and added[new] == dropped[old]
        alike = likeness >= (0.45 if lone_pair else _ALIKE)
        if alike and new not in renames and old not in renames.values():
            renames[new] = old
    return renames


def _likeness(new: str, old: str) -> float:
    short, long = sorted((new.replace("_", ""), old.replace("_", "")), key=len)
    letters = iter(long)
    abbreviates = len(short) > 1 and short[0] == long[0] and all(c in letters for c in short)
    contained = len(short) > 2 and short in long
    ratio = difflib.SequenceMatcher(None, short, long).ratio()
    shares_a_word = not set(new.split("_")).isdisjoint(old.split("_"))
    return max(ratio, 0.7 * (abbreviates or contained), 0.5 * shares_a_word)
