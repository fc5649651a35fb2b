"""Shares the inputs out among Spark's tasks, and puts together what they found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from lake_assets.config.project import EngineSettings
from lake_assets.engines.blocks.model import BlockResult, BlockSpec
from lake_assets.engines.blocks.processor import BlockProcessor, ProcessorCache
from lake_assets.engines.engine import Examination, ExaminedDelivery, Item, Result
from lake_assets.engines.spark.session import Connect, session_for
from lake_assets.errors import ConfigError
from lake_assets.quality.inputs import Reference
from lake_assets.quality.measuring.retained_rows import RetainedRows
from lake_assets.reading.inference.column_stats import Profile
from lake_assets.reading.inputs import Input
from lake_assets.reading.outputs import Scan
from lake_assets.reading.scan import scan
from lake_assets.reading.splitting.split_input import Split, SplitInput, count_splits
from lake_assets.reading.splitting.split_points import in_task_groups, splits_of

if TYPE_CHECKING:
    from lake_assets.engines.spark.cluster import Cluster, TaskOutput

TASK_BYTES = "spark.lake.taskBytes"
_USUAL_TASK_BYTES = 64 << 20


class SparkEngine:
    """An `Engine` that runs on Spark's executors."""

    def __init__(self, settings: EngineSettings, connect: Connect | None = None) -> None:
        self._settings, self._connect = settings, connect
        size = settings.config.get(TASK_BYTES, str(_USUAL_TASK_BYTES))
        if not size.isdecimal() or not int(size):
            raise ConfigError(f"engine.config: {TASK_BYTES} must be a whole number, 1 or more.")
        self._task_bytes = int(size)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return self._cluster().map(task, items) if items else []

    def examine(
        self, inputs: Sequence[Input], spec: BlockSpec, references: Mapping[str, Reference]
    ) -> Examination:
        run = _Run(self._cluster(), spec, references)
        splits = splits_of(inputs, spec.expectation, self._task_bytes, self.map)
        if whole := [source for source in inputs if len(splits[source.id]) < 2]:
            run.read_whole(
                list(in_task_groups(whole, lambda source: source.files, self._task_bytes))
            )
        cut = [(source, splits[source.id]) for source in inputs if len(splits[source.id]) > 1]
        waiting = count_splits(cut, spec.expectation, self.map)
        while waiting:
            waiting = run.read_splits(waiting)
        return run.exam

    def _cluster(self) -> "Cluster":
        spark = session_for(self._settings, self._connect)
        from lake_assets.engines.spark.cluster import (
            Cluster,  # now that PySpark is known to be here
        )

        return Cluster(spark)


class _Run:
    """One examination, on the driver."""

    def __init__(
        self, cluster: "Cluster", spec: BlockSpec, references: Mapping[str, Reference]
    ) -> None:
        self.exam = Examination({})
        self._cluster, self._spec, self._references = cluster, spec, references
        self._processors = ProcessorCache(spec)

    def read_whole(self, bundles: Sequence[Sequence[Input]]) -> None:
        with self._cluster.run_cached(partial(_read_bundle, self._spec), bundles) as job:
            alike: dict[BlockProcessor, tuple[list[int], list[BlockResult]]] = {}
            for found in job.results:
                self.exam.deliveries |= {
                    id: ExaminedDelivery(r) for id, r in found.readings.items()
                }
                for group in found.groups:
                    ids, outcomes = alike.setdefault(self._processors(group.read_as), ([], []))
                    ids += group.ids
                    outcomes += group.results
            for processor, (ids, outcomes) in alike.items():
                self._collect(ids, processor, outcomes, job.blocks)

    def read_splits(self, inputs: Mapping[int, SplitInput]) -> dict[int, SplitInput]:
        """Returns those that must be read again, under wider types."""
        readings = {
            id: split_input.reading(self._cluster.map) for id, split_input in inputs.items()
        }
        self.exam.deliveries |= {id: ExaminedDelivery(reading) for id, reading in readings.items()}
        readable = {
            id: split_input for id, split_input in inputs.items() if not readings[id].unreadable
        }
        jobs = [
            (split, split_input.profile, readings[id].read_as)
            for id, split_input in readable.items()
            for split in split_input.splits
        ]
        if not jobs:
            return {}
        again = {}
        with self._cluster.run_cached(partial(_read_split, self._spec), jobs) as job:
            attempts = iter(job.results)
            for id, split_input in readable.items():
                outcomes = split_input.results([next(attempts) for _ in split_input.splits])
                if outcomes is None:
                    again[id] = split_input
                else:
                    self.exam.deliveries[id] = ExaminedDelivery(
                        split_input.reading(self._cluster.map)
                    )
                    self._collect(
                        [id], self._processors(readings[id].read_as), outcomes, job.blocks
                    )
        return again

    def _collect(
        self,
        ids: Sequence[int],
        processor: BlockProcessor,
        outcomes: Sequence[BlockResult],
        blocks: Any,
    ) -> None:
        from lake_assets.engines.spark.sql_runner import SparkSqlRunner

        plan, now = processor.plan, self._spec.now
        rows = {id: self.exam.deliveries[id].reading.rows for id in ids}
        runner = SparkSqlRunner(self._cluster, blocks, plan.no_rows(), now, rows) if plan else None
        self.exam.collect(ids, processor, outcomes, self._references, runner)


def _read_bundle(spec: BlockSpec, inputs: Sequence[Input]) -> "TaskOutput[Scan[BlockResult]]":
    found = scan(inputs, spec.expectation, ProcessorCache(spec))
    groups = tuple(replace(g, results=tuple(map(_for_driver, g.results))) for g in found.groups)
    outcomes = [outcome for group in found.groups for outcome in group.results]
    return replace(found, groups=groups), _retained(outcomes)


def _read_split(
    spec: BlockSpec, job: tuple[Split, Profile, Mapping[str, str]]
) -> "TaskOutput[tuple[Profile, list[BlockResult] | None]]":
    split, profile, read_as = job
    profile, outcomes = split.try_types(profile, BlockProcessor(spec, read_as))
    if outcomes is None:
        return (profile, None), ()
    return (profile, list(map(_for_driver, outcomes))), _retained(outcomes)


def _retained(outcomes: Sequence[BlockResult]) -> list[RetainedRows]:
    blocks = (outcome.partial.rows for outcome in outcomes if outcome.partial)
    return [replace(block, failing={}) for block in blocks if block and block.columns.width]


def _for_driver(outcome: BlockResult) -> BlockResult:
    """For the driver, which needs to know only which rows failed."""
    if not (outcome.partial and (rows := outcome.partial.rows)):
        return outcome
    failing = replace(rows, columns=pl.DataFrame()) if rows.failing else None
    return replace(outcome, partial=replace(outcome.partial, rows=failing))
