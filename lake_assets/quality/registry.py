"""How a rule type is declared: one decorated function in `rules/`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lake_assets.quality.conditions import OperandKind

if TYPE_CHECKING:
    from lake_assets.quality.measuring.context import Measurer, RuleContext

RuleBuilder = Callable[["RuleContext"], "Measurer"]
"""Asks for the measures that a clause needs, and returns what reads them for one delivery."""


@dataclass(frozen=True, slots=True)
class RuleType:
    """A DQDL rule type: the syntax that it accepts, and the function that plans it."""

    name: str
    example: str
    build: RuleBuilder
    parameters: tuple[int, float] = (1, 1)
    """The fewest and the most."""
    kinds: tuple[OperandKind, ...] = (OperandKind.NUMBER,)
    """What its condition compares with. Empty when it takes none."""
    tests_metric: bool = True
    """The condition is about the metric, and not about each row or file."""
    condition_optional: bool = False
    where: bool = False
    threshold: bool = False
    tags: tuple[str, ...] = ()
    rule: bool = True
    analyzer: bool = False
    history: bool = False
    """AWS Glue allows `last()` here."""
    depth: int = 0
    """Earlier values that it reads by itself."""
    row_operand: bool = False
    """ROW mode can combine it row by row."""
    files: bool = False
    headers: bool = False
    """It judges how the column names are written."""
    wraps: bool = False
    """Its first parameter names another rule type, which takes the rest."""


DECLARED: dict[str, RuleType] = {}


def rule_type(example: str, **traits: Any) -> Callable[[RuleBuilder], RuleBuilder]:
    """Declares the type that `example` starts with. `traits` are fields of `RuleType`."""

    def declare(build: RuleBuilder) -> RuleBuilder:
        name = example.split()[0]
        DECLARED[name] = RuleType(name, example, build, **traits)
        return build

    return declare
