"""Runs Python tasks on executors, and leaves with them what is too large for the driver."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark import StorageLevel, cloudpickle

from lake_assets.engines.engine import Item, Result
from lake_assets.engines.spark.failures import ErrorRelay
from lake_assets.errors import ServiceError
from lake_assets.quality.measuring.retained_rows import RetainedRows
from lake_assets.schema.names import DELIVERY

T = TypeVar("T")
TaskOutput = tuple[T, Sequence[RetainedRows]]
"""A task's result for the driver, and the rows that stay behind."""

# Each task gives one row for its result, without deliveries, and one for each block that it keeps.
_COLUMNS = "deliveries array<bigint>, pickled binary"
_SCHEMA = pa.schema({"deliveries": pa.list_(pa.int64()), "pickled": pa.binary()})


@dataclass(frozen=True)
class CachedJob(Generic[T]):
    """A job's results on the driver, and its retained rows on the executors."""

    results: list[T]
    blocks: Any
    """A cached Spark table of `deliveries` and `pickled`, the latter a block's `RetainedRows`."""


class Cluster:
    """Runs Python functions on Spark. They travel as closures, which no plan or log shows."""

    def __init__(self, spark: Any) -> None:
        self.spark = spark
        self.relay = ErrorRelay()

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        if not items:
            return []
        with self.relay.receiving():
            return _results(self._job(partial(_retaining_nothing, task), items))

    @contextmanager
    def run_cached(
        self, task: Callable[[Item], TaskOutput[Result]], items: Sequence[Item]
    ) -> Iterator[CachedJob[Result]]:
        """Runs the tasks, and keeps their retained rows on the executors until the end.

        Spark runs a task again if its blocks are lost. Only the first result counts.
        """
        with self.relay.receiving():
            self.spark.conf.set("spark.sql.shuffle.partitions", str(len(items)))
            job = self._job(task, items).persist(StorageLevel.MEMORY_AND_DISK)
        try:
            with self.relay.receiving():
                cached = CachedJob(_results(job), job)
            yield cached
        finally:
            with suppress(ServiceError), self.relay.receiving():
                job.unpersist()

    def _job(self, task: Callable[[Item], TaskOutput[Result]], items: Sequence[Item]) -> Any:
        # Pickled apart, so that an executor opens only its own item.
        work, packed = cloudpickle.dumps(task), [cloudpickle.dumps(item) for item in items]
        relay = self.relay

        def lake_task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for index in batch.column(0).to_pylist():
                    yield from relay.attempt(partial(_run, work, packed[index]))

        indexes = self.spark.range(len(items), numPartitions=len(items))
        return indexes.mapInArrow(lake_task, _COLUMNS)


def _retaining_nothing(task: Callable[[Item], Result], item: Item) -> TaskOutput[Result]:
    return task(item), ()


def _run(task: bytes, item: bytes) -> list[pa.RecordBatch]:
    result, blocks = pickle.loads(task)(pickle.loads(item))
    rows = [(None, result), *((block.runs[DELIVERY].unique().to_list(), block) for block in blocks)]
    return [pa.record_batch([[ids], [pickle.dumps(value)]], schema=_SCHEMA) for ids, value in rows]


def _results(job: Any) -> list[Any]:
    return [pickle.loads(row.pickled) for row in job.where("deliveries is null").collect()]
