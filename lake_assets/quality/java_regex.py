"""Java regular expressions, respelled to mean the same in Polars, DuckDB and `regex`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import Any, Literal

import polars as pl

from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.limits import CURRENT, LimitedRun, OverLimit

SECONDS_PER_VALUE = 1.0
Use = Literal["whole", "search", "pieces"]
"""To match a whole value, to find whether any part matches, or to take matches out of it."""

_BREAKS = "\\n\\r\x85\u2028\u2029"
_SPACE = "\\x20\\t-\\r"
_CLASSES = {
    "d": "0-9",
    "w": "0-9A-Za-z_",
    "s": _SPACE,
    "h": "\\x20\\t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000",
    "v": "\\x0b\\f" + _BREAKS,
}
_POSIX = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "Alpha": "A-Za-z",
    "Digit": "0-9",
    "Alnum": "0-9A-Za-z",
    "XDigit": "0-9A-Fa-f",
    "ASCII": "\\x00-\\x7f",
    "Punct": "\\x21-\\x2f\\x3a-\\x40\\x5b-\\x60\\x7b-\\x7e",
    "Graph": "\\x21-\\x7e",
    "Print": "\\x20-\\x7e",
    "Blank": "\\x20\\t",
    "Cntrl": "\\x00-\\x1f\\x7f",
    "Space": _SPACE,
}
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
_ESCAPE = (
    r"\\(?:Q.*?(?:\\E|\Z)|[pPx]\{[^}]*\}|[pP]\w|k<\w+>|x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}"
    r"|0[0-3]?[0-7]{1,2}|c.|.)"
)
_OUTSIDE = re.compile(
    _ESCAPE + r"|\(\?[a-zA-Z-]+[:)]|\(\?<?[=!]|\(\?>|\(\?<\w+>|[*+?}]\+|\[\^?\]?|.", re.DOTALL
)
_INSIDE = re.compile(_ESCAPE + r"|\[\^?\]?|&&|.", re.DOTALL)


class RegexEngine(IntEnum):
    """The simplest engine that can run a pattern. Each can also run those before it."""

    RE2 = 0
    RUST = 1
    BACKTRACKING = 2


@dataclass(frozen=True, slots=True)
class Pattern:
    """A translated regular expression, and the engine that it needs."""

    text: str
    engine: RegexEngine


def _literal(text: str) -> str:
    return "".join(c if c.isalnum() or not c.isascii() else f"\\x{ord(c):02x}" for c in text)


class _Translation:
    def __init__(self, source: str, use: Use) -> None:
        self.engine = RegexEngine.RE2
        self._use = use
        self._flags: list[set[str]] = [set()]
        self._depth = 0
        pieces, position = [], 0
        while position < len(source):
            found = (_INSIDE if self._depth else _OUTSIDE).match(source, position)
            assert found
            token, position = found[0], found.end()
            if "x" in self._flags[-1] and (token.isspace() or token == "#"):
                if token == "#":
                    position = (source + "\n").index("\n", position)
                continue
            pieces.append(self._token(token, last=position == len(source)))
        if len(self._flags) != 1 or self._depth:
            raise ValueError("a bracket is never closed")
        self.text = "".join(pieces)

    def _requirements(self, engine: RegexEngine, text: str) -> str:
        self.engine = max(self.engine, engine)
        return text

    def _token(self, token: str, last: bool) -> str:
        if token[0] == "\\" and len(token) > 1:
            return self._escape(token[1], token[2:], last)
        if token[0] == "[":
            self._depth += 1
            opening = token.replace("]", _literal("]"))
            return self._requirements(RegexEngine.RUST, opening) if self._depth > 1 else opening
        if self._depth:
            self._depth -= token == "]"
            if token == "&&":
                return self._requirements(RegexEngine.RUST, token)
            return token if token in "]-" else _literal(token)
        if token[0] == "(":
            return self._group(token)
        if token == ")":
            if len(self._flags) == 1:
                raise ValueError("a bracket is never opened")
            self._flags.pop()
        if token == ".":
            return "(?s:.)" if "s" in self._flags[-1] else f"[^{_BREAKS}]"
        if token == "$" and "m" not in self._flags[-1]:
            return self._end(last)
        is_possessive = len(token) == 2
        return self._requirements(RegexEngine.BACKTRACKING, token) if is_possessive else token

    def _end(self, last: bool) -> str:
        """Java's `$` also matches before a final line break."""
        final_break = f"(?:\\r\\n|[{_BREAKS}])?\\z"
        if last and self._use != "pieces":
            return "\\z" if self._use == "whole" else final_break
        return self._requirements(RegexEngine.BACKTRACKING, f"(?={final_break})")

    def _group(self, token: str) -> str:
        switches = re.fullmatch(r"\(\?([a-zA-Z]*)-?([a-zA-Z]*)([:)])", token)
        if token[-1] != ")":
            self._flags.append(self._flags[-1])
        if switches:
            self._flags[-1] = (self._flags[-1] | set(switches[1])) - set(switches[2])
            on, off = (re.sub("[sxudU]", "", letters) for letters in switches.group(1, 2))
            flags = on + (f"-{off}" if off else "")
            return f"(?{flags}{switches[3]}" if flags or switches[3] == ":" else ""
        if re.fullmatch(r"\(\?<\w+>", token):
            return f"(?P{token[2:]}"
        return token if token == "(" else self._requirements(RegexEngine.BACKTRACKING, token)

    def _class(self, members: str, negated: bool) -> str:
        if not self._depth:
            return f"[{'^' * negated}{members}]"
        return self._requirements(RegexEngine.RUST, f"[^{members}]") if negated else members

    def _escape(self, letter: str, rest: str, last: bool) -> str:
        name = rest.strip("{}<>")
        if letter in "dwsDWS" and "U" in self._flags[-1]:
            return self._requirements(RegexEngine.RUST, f"\\{letter}")
        if letter.lower() in _CLASSES:
            return self._class(_CLASSES[letter.lower()], letter.isupper())
        if letter in "pP":
            if name in _POSIX:
                return self._class(_POSIX[name], letter == "P")
            engine = RegexEngine.RE2 if len(name) < 3 else RegexEngine.RUST
            return self._requirements(engine, f"\\{letter}{{{name.removeprefix('Is')}}}")
        if letter == "Q":
            return _literal(rest.removesuffix("\\E"))
        if letter in "xu0":
            return _literal(chr(int(name, 8 if letter == "0" else 16)))
        if letter == "c":
            return _literal(chr(ord(rest or "@") ^ 64))
        if letter == "R":
            return f"(?:\\r\\n|[{_CLASSES['v']}])"
        if letter == "Z":
            return self._end(last)
        if letter in "Az":
            return f"\\{letter}"
        if letter in "bB":
            return self._requirements(RegexEngine.RUST, f"\\{letter}")
        if letter == "k":
            return self._requirements(RegexEngine.BACKTRACKING, f"(?P={name})")
        if letter in "123456789GX":
            return self._requirements(RegexEngine.BACKTRACKING, f"(?:\\{letter})")
        if letter.isascii() and letter.isalpha() and letter not in _CONTROLS:
            raise ValueError(f"\\{letter} means nothing")
        return _literal(_CONTROLS.get(letter, letter))


@lru_cache(maxsize=4096)
def java_pattern(source: str, use: Use) -> Pattern:
    """Translates a Java regular expression for one use."""
    try:
        respelled = _Translation(source, use)
    except (ValueError, OverflowError) as error:
        raise Unmeasurable(f"the regular expression is not valid: {error}") from None
    text = f"\\A(?:{respelled.text})\\z" if use == "whole" else respelled.text
    if respelled.engine < RegexEngine.BACKTRACKING:
        try:
            pl.Series([""]).str.contains(text)
        except pl.exceptions.PolarsError:
            pass  # Too large for Rust, or not valid: `regex` tells which.
        else:
            return Pattern(text, respelled.engine)
    compiled(text)
    return Pattern(text, RegexEngine.BACKTRACKING)


@lru_cache(maxsize=4096)
def compiled(text: str) -> Any:
    import regex

    try:
        return regex.compile(text, regex.VERSION1)
    except regex.error as error:
        raise Unmeasurable(f"the regular expression is not valid: {error.msg}") from None


def over_distinct(values: pl.Series, function: Callable[..., Any], dtype: pl.DataType) -> pl.Series:
    """Calls `function(value, timeout=...)` once for each distinct text. NULL stays NULL."""
    distinct = values.drop_nulls().unique()
    attempt = CURRENT.get() or LimitedRun()

    def timed(value: str) -> Any:
        attempt.check()
        return function(value, timeout=SECONDS_PER_VALUE)

    try:
        answers = pl.Series([timed(value) for value in distinct.to_list()], dtype=dtype)
    except TimeoutError:
        raise OverLimit(
            f"the regular expression took over {SECONDS_PER_VALUE:g} s on one value; "
            "avoid nested repeats such as (a+)+"
        ) from None
    places = values.to_frame("value").join(
        distinct.to_frame("value").with_row_index(), "value", "left", maintain_order="left"
    )
    return answers.gather(places["index"])


def found_in(values: pl.Series, pattern: Pattern) -> pl.Series:
    """Whether the pattern occurs in each value."""
    if pattern.engine < RegexEngine.BACKTRACKING:
        return values.str.contains(pattern.text)
    search = compiled(pattern.text).search
    return over_distinct(values, lambda v, timeout: bool(search(v, timeout=timeout)), pl.Boolean())
