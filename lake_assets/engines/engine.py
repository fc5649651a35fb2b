"""What the pipeline asks of an engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, TypeVar

from lake_assets.engines.blocks.model import BlockResult, BlockSpec, RowSummary, StagedBlock
from lake_assets.engines.blocks.processor import BlockProcessor
from lake_assets.quality.evaluation.evaluator import MeasuredDelivery
from lake_assets.quality.inputs import Reference
from lake_assets.quality.measuring.sql_runner import SqlRunner
from lake_assets.reading.inputs import Input
from lake_assets.reading.outputs import Reading

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class ExaminedDelivery:
    """All that one pass over a delivery found, before any verdict."""

    reading: Reading
    summary: RowSummary = field(default_factory=RowSummary)
    types: Mapping[str, str] = field(default_factory=dict)
    """Its columns as they would be stored: derived and masked."""
    derived: Mapping[str, str] = field(default_factory=dict)
    """The types of its derived columns, before they are masked."""
    measured: MeasuredDelivery | None = None


@dataclass
class Examination:
    """The result of one pass over a batch: its deliveries by id, and the staged blocks."""

    deliveries: dict[int, ExaminedDelivery]
    staged: list[StagedBlock] = field(default_factory=list)

    def collect(
        self,
        ids: Sequence[int],
        processor: BlockProcessor,
        outcomes: Sequence[BlockResult],
        references: Mapping[str, Reference],
        runner: SqlRunner | None = None,
    ) -> None:
        """Takes in the blocks of deliveries that were read as the same types."""
        for id in ids:
            self.deliveries[id].types = processor.types
            self.deliveries[id].derived = processor.derived
            self.deliveries[id].summary = RowSummary(
                suspects=dict(processor.suspects), error=processor.error
            )
        for outcome in outcomes:
            for id in outcome.summaries.keys() & set(ids):
                self.deliveries[id].summary.add(outcome.summaries[id])
        self.staged += [outcome.staged for outcome in outcomes if outcome.staged]
        if processor.plan:
            partials = [outcome.partial for outcome in outcomes if outcome.partial]
            offered = partial(self._references, references)
            for id, measured in processor.plan.combine(partials, ids, offered, runner).items():
                self.deliveries[id].measured = measured

    def _references(self, shared: Mapping[str, Reference], id: int) -> Mapping[str, Reference]:
        reading = self.deliveries[id].reading
        own = {
            "trailer": reading.trailer,
            "header": reading.header_record,
            "manifest": reading.manifest,
        }
        return {**shared, **{name: Reference.of(t) for name, t in own.items() if t is not None}}


class Engine(Protocol):
    """Where the work on rows runs: this machine or a Spark cluster."""

    def examine(
        self, inputs: Sequence[Input], spec: BlockSpec, references: Mapping[str, Reference]
    ) -> Examination:
        """Reads each input once, measuring the rules and staging masked rows."""

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Runs a picklable task that reads and writes files in the lake's storage."""
