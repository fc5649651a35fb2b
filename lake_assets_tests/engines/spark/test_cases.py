"""The DQDL cases on executors, and real Spark as the judge of the local SQL translation."""

from collections import Counter
from contextlib import suppress
from itertools import accumulate

import polars as pl
import pytest

from lake_assets.errors import DataError
from lake_assets.quality.inputs import NameResolver, Reference
from lake_assets.quality.sql.row_sql import RowSql
from lake_assets.quality.sql.statements import resolve_expression
from lake_assets.schema.dtypes import from_polars
from lake_assets.schema.names import normalise
from lake_assets_tests.engines.spark.tasks import measure_blocks
from lake_assets_tests.quality.sql.test_sql import EXPRESSIONS, QUERIES, ROW, SALES
from lake_assets_tests.quality.support import NOW, numbered, plan_for, table
from lake_assets_tests.quality.test_cases import CASES

pytestmark = pytest.mark.xdist_group("spark")
VALID = [case for case in CASES if case["expect"] != "invalid"]


def frame_of(case):
    return table(case["csv"]).rename(normalise)


def outcomes(plan, partial, id, case, runner=None):
    references = {alias: Reference.of(table(csv)) for alias, csv in case.get("refs", {}).items()}
    measured = plan.combine([partial], [id], lambda _: references, runner)[id]
    return measured.judge(headers=table(case["csv"]).columns).results


def test_every_case_has_the_same_verdicts_metrics_and_rows(spark):
    from lake_assets.engines.spark.cluster import Cluster
    from lake_assets.engines.spark.sql_runner import SparkSqlRunner

    frames = [frame_of(case) for case in VALID]
    plans = [plan_for(case["rules"], frame) for case, frame in zip(VALID, frames, strict=True)]
    jobs = [(plans[id], numbered(frame, id)) for id, frame in enumerate(frames)]

    cluster = Cluster(spark)
    with cluster.run_cached(measure_blocks, [jobs]) as held:
        for id, (case, (plan, block)) in enumerate(zip(VALID, jobs, strict=True)):
            runner = SparkSqlRunner(cluster, held.blocks, plan.no_rows(), NOW, Counter())
            theirs = outcomes(plan, held.results[0][id], id, case, runner)
            assert ["PASS" if r.passed else "FAIL" for r in theirs] == case["expect"], case["name"]
            for far, near in zip(
                theirs, outcomes(plan, plan.measure(block), id, case), strict=True
            ):
                assert far.metrics == pytest.approx(near.metrics, nan_ok=True), case["name"]
                assert failing(far) == failing(near), case["name"]


@pytest.mark.parametrize(
    ("blocks", "repeats"),
    [([[1, 2], [3], [4, 5]], []), ([[1, 2], [2, 3]], [2, 3]), ([[1, 5, 9], [4, 5]], [2, 5])],
)
def test_blocks_that_each_count_up_can_still_share_a_key(spark, blocks, repeats):
    from lake_assets.engines.spark.cluster import Cluster
    from lake_assets.engines.spark.sql_runner import SparkSqlRunner

    frame = numbered(pl.DataFrame({"id": [id for block in blocks for id in block]}))
    plan, cluster = plan_for('IsUnique "id"', frame), Cluster(spark)
    starts = accumulate(map(len, blocks), initial=0)
    jobs = [(plan, frame.slice(at, len(block))) for block, at in zip(blocks, starts, strict=False)]
    with cluster.run_cached(measure_blocks, [jobs]) as held:
        runner = SparkSqlRunner(cluster, held.blocks, plan.no_rows(), NOW, Counter())
        [result] = plan.combine(held.results[0], [1], runner=runner)[1].judge().results
    assert failing(result) == repeats


def failing(result):
    return result.failing and sorted(result.failing.numbers())


def view(spark, frame, name):
    arrow = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    spark.createDataFrame(arrow).createOrReplaceTempView(name)


def selected(spark, expressions, frame):
    view(spark, frame, "one")
    listed = ", ".join(f"{text} as x{index}" for index, text in enumerate(expressions))
    answer = pl.DataFrame(spark.sql(f"select {listed} from one").toArrow())
    return dict(zip(expressions, answer.to_dict(as_series=False).values(), strict=True))


def test_spark_gives_what_the_translation_is_tested_to_give(spark):
    assert selected(spark, list(EXPRESSIONS), ROW) == {
        text: [value] for text, value in EXPRESSIONS.items()
    }
    view(spark, pl.DataFrame(SALES), "primary")
    assert {query: spark.sql(query).collect()[0][0] for query in QUERIES} == QUERIES


def clauses(body):
    return [c for o in body.operands for c in clauses(o)] if hasattr(body, "operands") else [body]


def test_the_cases_filters_choose_the_same_rows(spark):
    by_table = {}
    for case in VALID:
        rules = plan_for(case["rules"], frame_of(case)).ruleset.rules
        filters = {clause.where for rule in rules for clause in clauses(rule.body)} - {None}
        by_table.setdefault(case["csv"], set()).update(filters)
    compared = 0
    for csv, filters in by_table.items():
        frame, local = table(csv).rename(normalise), {}
        columns = {name: from_polars(dtype) for name, dtype in frame.schema.items()}
        for text in filters:
            with suppress(DataError):  # some cases are about a filter that is wrong
                chosen = RowSql({"#x": text}, columns).apply(frame)["#x"].to_list()
                local[resolve_expression(text, NameResolver(columns))[0]] = chosen
        if local:
            assert selected(spark, list(local), frame) == local
            compared += len(local)
    assert compared > 10
