"""A parsed ruleset."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from lake_assets.quality.conditions import Condition


@dataclass(frozen=True, slots=True)
class Clause:
    """A simple rule, an operand of a composite, or an analyzer."""

    type: str
    parameters: tuple[str, ...]
    text: str
    condition: Condition | None = None
    where: str | None = None
    threshold: Condition | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    """A list of values is joined by commas."""
    analyzer: bool = False

    def clauses(self) -> Iterator["Clause"]:
        yield self


@dataclass(frozen=True, slots=True)
class Composite:
    """Clauses joined by `and` or `or`."""

    operator: str
    operands: tuple["Clause | Composite", ...]

    @property
    def text(self) -> str:
        return self.joining([operand.text for operand in self.operands])

    def joining(self, texts: list[str]) -> str:
        return f" {self.operator} ".join(f"({text})" for text in texts)

    def clauses(self) -> Iterator[Clause]:
        for operand in self.operands:
            yield from operand.clauses()


@dataclass(frozen=True, slots=True)
class Rule:
    """One entry of a ruleset's `Rules` or `Analyzers` list."""

    name: str
    body: Clause | Composite = field(hash=False)
    labels: Mapping[str, str] = field(hash=False)
    slug: str
    """A readable identifier, unique in its ruleset."""

    @property
    def text(self) -> str:
        return self.body.text

    @property
    def warn_only(self) -> bool:
        return self.labels.get("severity", "").lower() in ("warn", "warning")


@dataclass(frozen=True, slots=True)
class Ruleset:
    """The rules and analyzers of a DQDL document, and any warnings from parsing it."""

    rules: tuple[Rule, ...] = ()
    analyzers: tuple[Rule, ...] = ()
    warnings: tuple[str, ...] = ()
    history_depth: int = 0
    """How many earlier values of a metric any rule needs."""
    uses_files: bool = False
