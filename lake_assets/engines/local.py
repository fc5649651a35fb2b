"""The engine for one machine: Polars, on a few threads."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from lake_assets.engines.blocks.model import BlockSpec
from lake_assets.engines.blocks.processor import ProcessorCache
from lake_assets.engines.engine import Examination, ExaminedDelivery, Item, Result
from lake_assets.quality.inputs import Reference
from lake_assets.reading.inputs import Input
from lake_assets.reading.scan import scan
from lake_assets.reading.thread_pool import WORKERS


class LocalEngine:
    """An `Engine` that runs in this process."""

    def examine(
        self, inputs: Sequence[Input], spec: BlockSpec, references: Mapping[str, Reference]
    ) -> Examination:
        processors = ProcessorCache(spec)
        result = scan(inputs, spec.expectation, processors)
        exam = Examination(
            {id: ExaminedDelivery(reading) for id, reading in result.readings.items()}
        )
        for group in result.groups:
            exam.collect(group.ids, processors(group.read_as), group.results, references)
        return exam

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        with ThreadPoolExecutor(WORKERS) as pool:
            return list(pool.map(task, items))
