"""The results of rules, and the forms in which AWS Glue reports them."""

import math
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

from lake_assets.quality.measuring.measurement import RowSet
from lake_assets.quality.ruleset import Rule
from lake_assets.quality.sql.row_sql import RowSql
from lake_assets.schema.dtypes import glue_schema
from lake_assets.schema.names import REASONS, ROW


@dataclass(frozen=True, slots=True)
class RuleResult:
    """One rule's outcome for one delivery."""

    rule: Rule
    passed: bool
    message: str | None
    metrics: Mapping[str, float]
    row_level: bool
    """It was evaluated, and setting its failing rows aside would mend a failure."""
    evaluated: str
    """The rule's text, with `last()` worked out."""
    failing: RowSet | None = field(default=None, repr=False, compare=False)
    """None when the rule has no row outcomes."""

    @property
    def failed_rows(self) -> int:
        """How many rows failed. Some can even if the rule passes on its threshold."""
        return self.failing.count if self.failing else 0


@dataclass(frozen=True, slots=True)
class AnalyzerResult:
    """The metrics of an analyzer, which neither passes nor fails."""

    rule: Rule
    metrics: Mapping[str, float]
    distributions: Mapping[str, Mapping[str, Any]]
    message: str | None


@dataclass(frozen=True, slots=True)
class Evaluation:
    """The results of a whole ruleset for one delivery."""

    results: tuple[RuleResult, ...]
    analyzers: tuple[AnalyzerResult, ...]
    observed: Mapping[str, float]
    """To be stored, and passed back as history."""

    @property
    def passed(self) -> bool:
        """No rule failed, other than those that only warn."""
        return all(result.passed or result.rule.warn_only for result in self.results)

    @property
    def score(self) -> float:
        """The share of rules that passed."""
        passed = sum(result.passed for result in self.results)
        return passed / len(self.results) if self.results else 1.0

    def failing_rows(self, results: Iterable[RuleResult]) -> pl.DataFrame:
        """Each row that fails one of `results`, in order, with the texts of the rules it fails."""
        parts = [
            pl.DataFrame({ROW: r.failing.numbers()}).with_columns(
                pl.lit(r.rule.text).alias(REASONS)
            )
            for r in results
            if r.failing and r.failing.count
        ]
        failures = pl.concat([pl.DataFrame(schema={ROW: pl.Int64, REASONS: pl.String}), *parts])
        return failures.group_by(ROW).agg(REASONS).sort(ROW)


def glue_result(
    evaluation: Evaluation, *, name: str, started: datetime, completed: datetime
) -> dict[str, Any]:
    """The response of Glue's GetDataQualityResult."""
    return {
        "ResultId": f"dqresult-{uuid.uuid4().hex}",
        "Score": evaluation.score,
        "RulesetName": name,
        "EvaluationContext": name,
        "StartedOn": started.isoformat(),
        "CompletedOn": completed.isoformat(),
        "RuleResults": [
            _entry(result)
            | {
                "Result": "PASS" if result.passed else "FAIL",
                "EvaluatedRule": result.evaluated,
                "Labels": dict(result.rule.labels),
            }
            for result in evaluation.results
        ],
        "AnalyzerResults": [
            _entry(result)
            | ({"Distributions": dict(result.distributions)} if result.distributions else {})
            for result in evaluation.analyzers
        ],
        "Observations": [],
    }


def glue_records(
    evaluation: Evaluation,
    *,
    database: str,
    table: str,
    run_id: str,
    started: datetime,
    completed: datetime,
) -> list[dict[str, Any]]:
    """The records that Glue writes to S3, one for each rule."""
    run = {
        "catalogId": None,
        "databaseName": database,
        "tableName": table,
        "dqRunId": run_id,
        "evaluationStartedOn": started.isoformat(),
        "evaluationCompletedOn": completed.isoformat(),
    }
    return [
        run
        | {
            "rule": result.rule.text,
            "outcome": "Passed" if result.passed else "Failed",
            "failureReason": None if result.passed else result.message,
            "evaluatedMetrics": _finite(result.metrics),
        }
        for result in evaluation.results
    ]


def _entry(result: RuleResult | AnalyzerResult) -> dict[str, Any]:
    return {
        "Name": result.rule.name,
        "Description": result.rule.text,
        **({"EvaluationMessage": result.message} if result.message else {}),
        "EvaluatedMetrics": _finite(result.metrics),
    }


def _finite(metrics: Mapping[str, float]) -> dict[str, float]:
    """JSON has no NaN or infinity."""
    return {key: value for key, value in metrics.items() if math.isfinite(value)}


def row_outcomes(
    frame: pl.DataFrame, results: Sequence[RuleResult], skip_filtered: bool = False
) -> pl.DataFrame:
    """The rows that were judged, in order, with the four columns that Glue adds."""
    numbers = pl.int_range(1, frame.height + 1, dtype=pl.Int64, eager=True)
    texts: dict[str, list[pl.Expr]] = {"Pass": [], "Fail": [], "Skip": []}
    for result in results:
        failed, skipped = pl.lit(False), pl.lit(True)
        if result.failing:
            failed = pl.lit(numbers.is_in(result.failing.numbers().implode()))
            where = skip_filtered and getattr(result.rule.body, "where", None)
            skipped = pl.lit(_outside(frame, where) if where else False)
        for outcome, rows in (("Pass", ~failed & ~skipped), ("Fail", failed), ("Skip", skipped)):
            texts[outcome].append(pl.when(rows).then(pl.lit(result.rule.text)))
    lists = {
        f"DataQualityRules{outcome}": pl.concat_list(
            [pl.lit(None, pl.String), *listed]
        ).list.drop_nulls()
        for outcome, listed in texts.items()
    }
    failed_any = pl.col("DataQualityRulesFail").list.len() > 0
    verdict = pl.when(failed_any).then(pl.lit("Failed")).otherwise(pl.lit("Passed"))
    return frame.with_columns(**lists).with_columns(DataQualityEvaluationResult=verdict)


def _outside(frame: pl.DataFrame, where: str) -> pl.Series:
    columns = glue_schema(frame)
    return ~RowSql({"#inside": where}, columns).apply(frame)["#inside"].fill_null(False)
