"""The engine for one machine: Polars, on a few threads."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from lake_assets.engines.block import BlockPass, Recipe
from lake_assets.engines.engine import Examination, Findings, Item, Result
from lake_assets.quality.plan import Reference
from lake_assets.reading.model import Input
from lake_assets.reading.scan import scan

# Polars spreads each task over the cores; a few at once fill its gaps, and each costs memory.
TASKS_AT_ONCE = min(4, os.cpu_count() or 1)


class LocalEngine:
    def examine(
        self, inputs: Sequence[Input], recipe: Recipe, references: Mapping[str, Reference]
    ) -> Examination:
        passes: dict[tuple[tuple[str, str], ...], BlockPass] = {}

        def prepare(read_as: Mapping[str, str]) -> BlockPass:
            if (types := tuple(read_as.items())) not in passes:
                passes[types] = BlockPass(recipe, read_as)
            return passes[types]

        result = scan(inputs, recipe.expectation, prepare)
        exam = Examination({id: Findings(reading) for id, reading in result.readings.items()})
        for group in result.groups:
            work = prepare(group.read_as)
            exam.collect(group.ids, work, group.results)
            if work.plan:
                partials = [outcome.partial for outcome in group.results if outcome.partial]
                measured = work.plan.combine(
                    partials, group.ids, lambda id: exam.references(id, references)
                )
                for id in group.ids:
                    exam.findings[id].measured = measured[id]
        return exam

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        with ThreadPoolExecutor(TASKS_AT_ONCE) as pool:
            return list(pool.map(task, items))
