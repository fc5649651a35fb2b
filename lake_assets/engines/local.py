"""The engine for one machine: Polars, on a few threads."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from lake_assets.engines.block import Passes
from lake_assets.engines.block_types import Recipe
from lake_assets.engines.engine import Examination, Findings, Item, Result
from lake_assets.quality.plan import Reference
from lake_assets.reading.inputs import Input
from lake_assets.reading.scan import scan
from lake_assets.reading.thread_pool import WORKERS


class LocalEngine:
    def examine(
        self, inputs: Sequence[Input], recipe: Recipe, references: Mapping[str, Reference]
    ) -> Examination:
        passes = Passes(recipe)
        result = scan(inputs, recipe.expectation, passes)
        exam = Examination({id: Findings(reading) for id, reading in result.readings.items()})
        for group in result.groups:
            exam.collect(group.ids, passes(group.read_as), group.results, references)
        return exam

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        with ThreadPoolExecutor(WORKERS) as pool:
            return list(pool.map(task, items))
