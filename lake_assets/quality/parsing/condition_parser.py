"""Turns a condition's syntax tree into a `Condition` of the kind that its rule takes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from lark import Token, Tree

from lake_assets.errors import did_you_mean
from lake_assets.quality.conditions import (
    BYTES,
    MEMBERSHIP,
    MINUTES,
    NUMERAL,
    REDUCERS,
    Condition,
    DateExpression,
    FunctionCall,
    Keyword,
    Operand,
    OperandKind,
    condition_text,
)
from lake_assets.quality.parsing.syntax import ParseError, unescape, unquote

MAX_DAYS = 500_000
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_TIME = re.compile(r"([01]?[0-9]|2[0-3]):[0-5][0-9]|(0?[1-9]|1[0-2]):[0-5][0-9] ?[AP]M")
_KEYWORDS = {spelling: word for word in Keyword for spelling in (word.name, word.name.lower())}
_FUNCTIONS = ("last", "index", "abs", "now", *REDUCERS)

Constants = Mapping[str, Token | tuple[Token, ...]]


@dataclass(frozen=True, slots=True)
class _Value:
    operand: Operand
    kind: OperandKind | None
    """None for NULL, which fits several kinds."""
    text: str
    node: Any


class ConditionParser:
    """Parses conditions, filling in the document's constants."""

    def __init__(self, constants: Constants) -> None:
        self._constants = constants
        self._depth = 0
        self.surprises: list[Tree] = []
        """Arithmetic whose left-to-right value differs from the one taught in school."""

    def constant(self, token: Token) -> Token | tuple[Token, ...]:
        if token[1:] not in self._constants:
            hint = did_you_mean(token, [f"${name}" for name in self._constants])
            raise ParseError(token, f"`{token}` is not declared.{hint}")
        return self._constants[token[1:]]

    def string(self, token: Token) -> Token:
        """The token itself, or the string that it names."""
        value = self.constant(token) if token.type == "CONSTANT" else token
        if isinstance(value, tuple):
            raise ParseError(token, f"`{token}` is a list, and one string is needed here.")
        return value

    def read(self, tree: Any, kinds: Collection[OperandKind], owner: str) -> Condition:
        self._depth = 0
        words = [child for child in tree.children if isinstance(child, Token)]
        nodes = [child for child in tree.children if isinstance(child, Tree)]
        comparison = " ".join(words) or "="
        values = [_coerced(value, kinds, comparison) for value in self._operands(comparison, nodes)]
        kind = _common_kind(values, kinds, owner)
        for value in values:
            if comparison not in MEMBERSHIP and isinstance(value.operand, Keyword):
                raise ParseError(value.node, f"{value.text} goes only with =, !=, in and not in.")
        if kind is OperandKind.TEXT and comparison not in (*MEMBERSHIP, "matches", "not matches"):
            raise ParseError(tree, f"`{comparison}` needs numbers or dates, not strings.")
        text = condition_text(comparison, [value.text for value in values])
        return Condition(comparison, tuple(v.operand for v in values), kind, text, self._depth)

    def _operands(self, comparison: str, nodes: list[Any]) -> list[_Value]:
        first = nodes[0]
        token = first.children[0] if first.data == "literal" else Token("", "")
        if comparison.endswith("matches"):
            if token.type != "STRING":
                raise ParseError(first, "`matches` takes a regular expression in double quotes.")
            return [_Value(unquote(token), OperandKind.TEXT, str(token), first)]
        if comparison not in ("in", "not in"):
            return [self._value(node) for node in nodes]
        if first.data == "list":
            return [self._value(item) for item in first.children[0].children]
        if token.type != "CONSTANT":
            raise ParseError(first, "`in` takes a list in square brackets, or a $constant.")
        items = self.constant(token)
        items = items if isinstance(items, tuple) else (items,)
        return [_Value(unescape(item), OperandKind.TEXT, str(item), first) for item in items]

    def _value(self, node: Any) -> _Value:
        if node.data == "number":
            return _number(node)
        if node.data == "literal":
            return _literal(self.string(node.children[0]), node)
        if node.data == "call":
            return self._call(node)
        if node.data == "arithmetic":
            return self._arithmetic(node)
        if node.data == "list":
            raise ParseError(node, "a list goes only after `in` or `not in`.")
        inner = node.children[0]
        if inner.data == "arithmetic" and _is_now(inner.children[0]):
            return self._from_now(inner)
        value = self._value(inner)
        return _Value(value.operand, value.kind, f"({value.text})", node)

    def _from_now(self, node: Any) -> _Value:
        _, sign, right = node.children
        span = self._value(right)
        if sign not in "+-" or not isinstance(span.operand, timedelta):
            raise ParseError(right, "write a duration after now(), as in (now() - 3 days).")
        moment = DateExpression(span.operand if sign == "+" else -span.operand)
        return _Value(moment, OperandKind.DATE, f"(now() {sign} {span.text})", node)

    def _numeric(self, node: Any) -> tuple[Decimal | FunctionCall, str]:
        value = self._value(node)
        if value.kind is not OperandKind.NUMBER or not isinstance(
            value.operand, Decimal | FunctionCall
        ):
            hint = " Date arithmetic needs parentheses: (now() - 3 days)." * _is_now(node)
            raise ParseError(node, f"a number is needed here.{hint}")
        return value.operand, value.text

    def _arithmetic(self, node: Any) -> _Value:
        first, sign, second = node.children
        (left, left_text), (right, right_text) = self._numeric(first), self._numeric(second)
        if sign in "*/" and first.data == "arithmetic" and first.children[1] in "+-":
            self.surprises.append(node)
        text = f"{left_text} {sign} {right_text}"
        return _Value(FunctionCall(str(sign), (left, right)), OperandKind.NUMBER, text, node)

    def _call(self, node: Any) -> _Value:
        name, *listed = node.children
        if name not in _FUNCTIONS:
            raise ParseError(name, f"`{name}` is not a function.{did_you_mean(name, _FUNCTIONS)}")
        if _is_now(node):
            return _Value(DateExpression(timedelta()), OperandKind.DATE, "now()", node)
        given = [self._numeric(item) for items in listed for item in items.children]
        arguments = tuple(operand for operand, _ in given)
        if name == "last":
            arguments = arguments or (Decimal(1),)
            count = arguments[0]
            if not isinstance(count, Decimal) or count < 1 or count != int(count):
                raise ParseError(node, "last(k) takes a whole number, 1 or more.")
            self._depth = max(self._depth, int(count))
        wanted = {"now": 0, "last": 1, "abs": 1, "index": 2}.get(name, len(arguments) or 1)
        if len(arguments) != wanted:
            raise ParseError(node, f"{name}() takes {wanted} argument(s).")
        text = f"{name}({', '.join(text for _, text in given)})"
        return _Value(FunctionCall(str(name), arguments), OperandKind.NUMBER, text, node)


def _is_now(node: Any) -> bool:
    return node.data == "call" and node.children == ["now"]


def _number(node: Any) -> _Value:
    digits = "".join(token for token in node.children if token.type != "UNIT")
    unit = node.children[-1]
    if unit.type != "UNIT":
        return _Value(Decimal(digits), OperandKind.NUMBER, digits, node)
    if not digits.isdigit():
        raise ParseError(node, f"`{unit}` takes a whole number, 0 or more.")
    text = f"{digits} {unit}"
    if unit in BYTES:
        return _Value(Decimal(digits) * BYTES[unit], OperandKind.SIZE, text, node)
    if Decimal(digits) * MINUTES[unit] > MAX_DAYS * MINUTES["days"]:
        raise ParseError(node, f"a duration can be at most {MAX_DAYS} days.")
    return _Value(timedelta(minutes=int(digits) * MINUTES[unit]), OperandKind.DURATION, text, node)


def _literal(token: Token, node: Any) -> _Value:
    if token.type == "WORD":
        if token not in _KEYWORDS:
            hint = did_you_mean(token, Keyword.__members__) or (
                " Write numbers like 0.5 or 1000, and strings in double quotes."
            )
            raise ParseError(token, f"`{token}` is not a value.{hint}")
        word = _KEYWORDS[token]
        return _Value(word, None if word is Keyword.NULL else OperandKind.TEXT, word.name, node)
    text = unescape(token)
    if _DAY.fullmatch(text):
        try:
            return _Value(
                DateExpression(date.fromisoformat(text), text), OperandKind.DATE, str(token), node
            )
        except ValueError:
            raise ParseError(node, f"{token} is not a day of the calendar.") from None
    if _TIME.fullmatch(text):
        clock = datetime.strptime(text.replace(" ", ""), "%I:%M%p" if "M" in text else "%H:%M")
        return _Value(DateExpression(clock.time(), text), OperandKind.DATE, str(token), node)
    return _Value(text, OperandKind.TEXT, str(token), node)


def _coerced(value: _Value, kinds: Collection[OperandKind], comparison: str) -> _Value:
    """Reads a quoted number as a number where no string fits, and a bare one as bytes."""
    operand, kind = value.operand, value.kind
    takes_text = OperandKind.TEXT in kinds and (comparison in MEMBERSHIP or "matches" in comparison)
    quoted = isinstance(operand, str) and NUMERAL.fullmatch(operand)
    if quoted and not takes_text and "matches" not in comparison:
        operand, kind = Decimal(quoted[0]), OperandKind.NUMBER
    if kind is OperandKind.NUMBER and OperandKind.SIZE in kinds:
        kind = OperandKind.SIZE
    return _Value(operand, kind, value.text, value.node)


def _common_kind(values: list[_Value], kinds: Collection[OperandKind], owner: str) -> OperandKind:
    wanted = " or ".join(kind.value for kind in kinds)
    found = next((value.kind for value in values if value.kind), OperandKind.TEXT)
    for value in values:
        keyword_misplaced = isinstance(value.operand, Keyword) and len(kinds) == 1
        if keyword_misplaced or (value.kind or found) not in kinds:
            raise ParseError(value.node, f"{owner} needs {wanted} here, not {value.text}.")
        if value.kind not in (found, None):
            raise ParseError(
                value.node, f"{value.text} is not {found.value}, as the first value is."
            )
    return found
