"""What the pipeline asks of an engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

from lake_assets.engines.block import BlockPass
from lake_assets.engines.block_types import Notes, Outcome, Part, Recipe
from lake_assets.quality.plan import Measured, Reference
from lake_assets.quality.runner import Runner
from lake_assets.reading.inputs import Input
from lake_assets.reading.outputs import Reading

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Findings:
    """All that one pass over a delivery found. Nothing is decided yet."""

    reading: Reading
    notes: Notes = field(default_factory=Notes)
    types: Mapping[str, str] = field(default_factory=dict)
    """Its columns as they would be stored: derived and masked."""
    measured: Measured | None = None


@dataclass
class Examination:
    findings: dict[int, Findings]
    parts: list[Part] = field(default_factory=list)

    def collect(
        self,
        ids: Sequence[int],
        work: BlockPass,
        outcomes: Sequence[Outcome],
        references: Mapping[str, Reference],
        runner: Runner | None = None,
    ) -> None:
        """Takes in the blocks of deliveries that were read as the same types."""
        for id in ids:
            self.findings[id].types = work.types
            self.findings[id].notes = Notes(suspects=dict(work.suspects), error=work.error)
        for outcome in outcomes:
            for id in outcome.notes.keys() & set(ids):
                self.findings[id].notes.add(outcome.notes[id])
        self.parts += [outcome.part for outcome in outcomes if outcome.part]
        if work.plan:
            partials = [outcome.partial for outcome in outcomes if outcome.partial]
            offered = partial(self._references, references)
            for id, measured in work.plan.combine(partials, ids, offered, runner).items():
                self.findings[id].measured = measured

    def _references(self, shared: Mapping[str, Reference], id: int) -> Mapping[str, Reference]:
        trailer = self.findings[id].reading.trailer
        return shared if trailer is None else {**shared, "trailer": Reference.of(trailer)}


class Engine(Protocol):
    def examine(
        self, inputs: Sequence[Input], recipe: Recipe, references: Mapping[str, Reference]
    ) -> Examination:
        """Reads each input once, measuring the rules and staging masked rows."""

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Runs a picklable task that reads and writes files in the lake's storage."""
