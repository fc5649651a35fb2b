"""Verdicts, and the shapes that AWS Glue gives them."""

import math
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import polars as pl

from lake_assets.quality.findings import Rows
from lake_assets.quality.ruleset import Rule
from lake_assets.schema.names import REASONS, ROW


@dataclass(frozen=True, slots=True)
class RuleResult:
    rule: Rule
    passed: bool
    message: str | None
    metrics: Mapping[str, float]
    row_level: bool
    """It was evaluated, and setting its failing rows aside would mend a failure."""
    evaluated: str
    """The rule's text, with `last()` worked out."""
    failing: Rows | None = field(default=None, repr=False, compare=False)
    """None when the rule has no row outcomes."""

    @property
    def failed_rows(self) -> int:
        """Rows can fail a rule that passes on its threshold."""
        return self.failing.count if self.failing else 0


@dataclass(frozen=True, slots=True)
class AnalyzerResult:
    rule: Rule
    metrics: Mapping[str, float]
    distributions: Mapping[str, Mapping[str, Any]]
    message: str | None


@dataclass(frozen=True, slots=True)
class Evaluation:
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
