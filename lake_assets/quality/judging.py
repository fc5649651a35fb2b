"""Findings and conditions to verdicts."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from lake_assets.quality.asking import Ask, Facts, Finder, Needs
from lake_assets.quality.conditions import is_list, misuses_list
from lake_assets.quality.findings import Finding, Rows, Unmeasurable, shown
from lake_assets.quality.results import AnalyzerResult, Evaluation, RuleResult
from lake_assets.quality.rule_types import RULE_TYPES
from lake_assets.quality.ruleset import Clause, Composite, Ruleset
from lake_assets.quality.sources import FileFacts, local_files

_WITHHELD = "withheld (the column is masked)"


@dataclass(slots=True)
class _Verdict:
    passed: bool
    evaluated: str
    message: str | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    failing: Rows | None = None
    mendable: bool = False
    distributions: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


class _BoundClause:
    def __init__(self, clause: Clause, needs: Needs) -> None:
        kind = RULE_TYPES[clause.type]
        self.clause = clause
        self.by_row = kind.row_operand and not clause.threshold
        self._test = (clause.condition if kind.tests_metric else None) or clause.threshold
        self._bound: tuple[Ask, Finder] | str
        try:
            ask = Ask(clause, needs)
            self._bound = (ask, kind.build(ask))
            if self._test and any(is_list(o) or misuses_list(o) for o in self._test.operands):
                raise Unmeasurable("last(k) is a list: reduce it to a number, as in avg(last(5))")
        except Unmeasurable as problem:
            self._bound = str(problem)

    def verdict(self, facts: Facts, observed: dict[str, float]) -> _Verdict:
        if isinstance(self._bound, str):
            return _Verdict(False, self.clause.text, self._bound)
        ask, find = self._bound
        try:
            for guard in ask.guards:
                guard(facts)
            finding = find(facts)
            told = {name: v for name, v in finding.metrics.items() if name not in ask.withheld}
            observed.update({ask.history_key(k): v for k, v in (told | finding.remember).items()})
            return self._decide(ask, finding, told, facts)
        except Unmeasurable as problem:
            return _Verdict(False, self.clause.text, str(problem))

    def _decide(self, ask: Ask, finding: Finding, told: dict[str, float], facts: Facts) -> _Verdict:
        verdict = _Verdict(True, self.clause.text, failing=finding.failing)
        verdict.metrics = {ask.metric_key(name): value for name, value in told.items()}
        verdict.distributions = finding.distributions
        failed_rows = finding.failing.count if finding.failing else 0
        said = [finding.problem] if finding.problem else []
        mends = True
        if finding.value is None:
            filtered = self.clause.where or (ask.exempt(facts) and not ask.rows(facts))
            if finding.needs_rows and not filtered and not said:
                said.append("every value is NULL" if ask.rows(facts) else "there are no rows")
        elif test := self._test:
            statistic = next(iter(finding.metrics))
            numbers = test.numbers(ask.earlier(statistic, facts) if test.depth else ())
            wanted = test.written_with(numbers)
            if test.depth:
                verdict.evaluated = wanted.join(verdict.evaluated.rsplit(test.text, 1))
                wanted += f" (from {test.text})"
            mends = test.holds(finding.mended, numbers)
            if not test.holds(finding.value, numbers):
                value = shown(finding.value) if statistic in told else _WITHHELD
                said.append(f"{statistic} is {value}, wanted {wanted}")
        elif finding.value != 1 and not said:
            said += [f"wanted {finding.wanted}", *(f"{k} is {shown(v)}" for k, v in told.items())]
        verdict.passed = not said
        if said and failed_rows:
            rows = f"{failed_rows:,} of {finding.scope:,} rows {_verb(failed_rows)}"
            said = [*said, rows] if self._test else [rows, *said]
        verdict.message = "; ".join([*said, finding.note] if finding.note else said) or None
        has_rows = finding.failing is not None
        verdict.mendable = has_rows and mends and (verdict.passed or failed_rows > 0)
        return verdict


def _verb(rows: int) -> str:
    return "fails" if rows == 1 else "fail"


class _BoundComposite:
    def __init__(self, composite: Composite, needs: Needs, row_mode: bool) -> None:
        self._composite = composite
        self._operands = [_bind(operand, needs, row_mode) for operand in composite.operands]
        self.by_row: bool = row_mode and all(operand.by_row for operand in self._operands)

    def verdict(self, facts: Facts, observed: dict[str, float]) -> _Verdict:
        parts = [operand.verdict(facts, observed) for operand in self._operands]
        failed = [part for part in parts if not part.passed]
        verdict = _Verdict(
            passed=not failed if self._composite.operator == "and" else len(failed) < len(parts),
            evaluated=self._composite.joining([part.evaluated for part in parts]),
            metrics={key: value for part in parts for key, value in part.metrics.items()},
        )
        messages = [
            part.message
            if isinstance(operand, _BoundComposite)
            else f"{part.evaluated}: {part.message}"
            for operand, part in zip(self._operands, parts, strict=True)
            if part.message and not part.passed
        ]
        mendable = [part.failing for part in failed if part.mendable and part.failing]
        if verdict.passed:
            verdict.mendable = all(part.mendable for part in parts)
            verdict.failing = Rows() if all(part.failing for part in parts) else None
        elif self._composite.operator == "and":
            known = [part.failing for part in failed if part.failing]
            verdict.failing = Rows.in_any(known) if known else None
            verdict.mendable = len(mendable) == len(failed)
        elif mendable:
            # An operand that could not be evaluated is false for every row.
            verdict.failing = common = Rows.in_all(mendable)
            verdict.mendable = self.by_row or any(r.count == common.count for r in mendable)
            if self.by_row:
                verdict.passed = not common.count
                messages.insert(0, f"{common.count:,} row(s) meet none of the alternatives")
        verdict.message = None if verdict.passed else "\n".join(messages)
        return verdict


def _bind(body: Clause | Composite, needs: Needs, row_mode: bool) -> _BoundClause | _BoundComposite:
    if isinstance(body, Clause):
        return _BoundClause(body, needs)
    return _BoundComposite(body, needs, row_mode)


class Judge:
    """Binds each rule to the table, which fills `needs`, and later gives the verdicts."""

    def __init__(self, ruleset: Ruleset, needs: Needs, row_mode: bool) -> None:
        self._rules = [(rule, _bind(rule.body, needs, row_mode)) for rule in ruleset.rules]
        self._analyzers = [(rule, _bind(rule.body, needs, False)) for rule in ruleset.analyzers]

    def evaluate(self, facts: Facts) -> Evaluation:
        observed: dict[str, float] = {}
        results, analyzers = [], []
        for rule, bound in self._rules:
            v = bound.verdict(facts, observed)
            results.append(
                RuleResult(rule, v.passed, v.message, v.metrics, v.mendable, v.evaluated, v.failing)
            )
        for rule, bound in self._analyzers:
            v = bound.verdict(facts, observed)
            message = None if v.metrics or v.distributions or v.passed else v.message
            analyzers.append(AnalyzerResult(rule, v.metrics, v.distributions, message))
        finite = {key: value for key, value in observed.items() if math.isfinite(value)}
        return Evaluation(tuple(results), tuple(analyzers), finite)


@dataclass(frozen=True, slots=True)
class Measured:
    """One delivery's measures, ready to be judged."""

    _judge: Judge
    _totals: Mapping[str, Sequence[Any]]
    _wholes: Mapping[Hashable, Any]
    _failing: Callable[[str], pl.Series]
    _broken: Mapping[str, str]

    def judge(
        self,
        history: Mapping[str, Sequence[float]] = {},
        files: Sequence[FileFacts] = (),
        *,
        list_files: Callable[[str], Sequence[FileFacts]] = local_files,
        headers: Sequence[str] = (),
    ) -> Evaluation:
        """`history` holds earlier `Evaluation.observed` values by key, newest first.

        `headers` are the column names as the sender wrote them. Given those, the rules about
        names are as exact as Glue's.
        """
        measures = (self._totals, self._wholes, self._failing, self._broken)
        return self._judge.evaluate(Facts(*measures, history, files, list_files, headers))
