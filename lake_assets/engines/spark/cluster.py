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
from lake_assets.engines.spark.failures import Courier
from lake_assets.errors import ServiceError
from lake_assets.quality.kept import KeptRows
from lake_assets.schema.names import DELIVERY

T = TypeVar("T")
Keeping = tuple[T, Sequence[KeptRows]]
"""A task's result for the driver, and the rows that stay behind."""

# Each task gives one row for its result, without deliveries, and one for each block that it keeps.
_COLUMNS = "deliveries array<bigint>, pickled binary"
_SCHEMA = pa.schema({"deliveries": pa.list_(pa.int64()), "pickled": pa.binary()})


@dataclass(frozen=True)
class Held(Generic[T]):
    results: list[T]
    blocks: Any
    """A cached Spark table of `deliveries` and `pickled`, the latter a block's `KeptRows`."""


class Cluster:
    """Tasks travel as closures, which no query plan or log shows."""

    def __init__(self, spark: Any) -> None:
        self.spark = spark
        self.courier = Courier()

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        if not items:
            return []
        with self.courier.receiving():
            return _results(self._job(partial(_keeping_nothing, task), items))

    @contextmanager
    def holding(
        self, task: Callable[[Item], Keeping[Result]], items: Sequence[Item]
    ) -> Iterator[Held[Result]]:
        """Spark runs a task again if its blocks are lost. Only the first result counts."""
        with self.courier.receiving():
            self.spark.conf.set("spark.sql.shuffle.partitions", str(len(items)))
            job = self._job(task, items).persist(StorageLevel.MEMORY_AND_DISK)
        try:
            with self.courier.receiving():
                held = Held(_results(job), job)
            yield held
        finally:
            with suppress(ServiceError), self.courier.receiving():
                job.unpersist()

    def _job(self, task: Callable[[Item], Keeping[Result]], items: Sequence[Item]) -> Any:
        # Pickled apart, so that an executor opens only its own item.
        work, packed = cloudpickle.dumps(task), [cloudpickle.dumps(item) for item in items]
        courier = self.courier

        def lake_task(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                for index in batch.column(0).to_pylist():
                    yield from courier.attempt(partial(_run, work, packed[index]))

        indexes = self.spark.range(len(items), numPartitions=len(items))
        return indexes.mapInArrow(lake_task, _COLUMNS)


def _keeping_nothing(task: Callable[[Item], Result], item: Item) -> Keeping[Result]:
    return task(item), ()


def _run(task: bytes, item: bytes) -> list[pa.RecordBatch]:
    result, blocks = pickle.loads(task)(pickle.loads(item))
    rows = [(None, result), *((block.runs[DELIVERY].unique().to_list(), block) for block in blocks)]
    return [pa.record_batch([[ids], [pickle.dumps(value)]], schema=_SCHEMA) for ids, value in rows]


def _results(job: Any) -> list[Any]:
    return [pickle.loads(row.pickled) for row in job.where("deliveries is null").collect()]
