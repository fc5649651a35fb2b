"""Runs a ruleset on a file or a data frame, with no project."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from lake_assets.errors import ConfigError, DataError, Unreadable
from lake_assets.escaping import one_line
from lake_assets.quality.evaluation.evaluator import MeasuredDelivery
from lake_assets.quality.evaluation.plan import BlockStats, Plan
from lake_assets.quality.evaluation.results import Evaluation, RuleResult, glue_result, row_outcomes
from lake_assets.quality.inputs import Reference, local_files
from lake_assets.quality.parsing.parser import parse_ruleset
from lake_assets.quality.rule_types import RULE_TYPES
from lake_assets.quality.ruleset import Clause, Ruleset
from lake_assets.reading.column_names import normalised_names
from lake_assets.reading.dataframes import as_polars
from lake_assets.reading.file_reader import unpacked_start
from lake_assets.reading.formats import FORMATS
from lake_assets.reading.inference.convert import convert
from lake_assets.reading.inference.typed_columns import to_lake_types
from lake_assets.reading.inputs import Expectation, Input
from lake_assets.reading.scan import local_input, read_frame, scan
from lake_assets.reading.settings import ReadSettings
from lake_assets.reading.thread_pool import CORES
from lake_assets.schema.dtypes import glue_schema, polars_schema
from lake_assets.schema.names import DELIVERY, PROBLEM, ROW, normalise

if TYPE_CHECKING:
    from lake_assets.config.feed import FeedSettings

_ID = 1
_ABOUT_NULLS = ("IsComplete", "Completeness")


@dataclass(frozen=True, repr=False)
class CheckResult:
    """The verdict of each rule on one file or table. It is true if the check passed."""

    name: str
    rows: int
    ruleset: Ruleset
    evaluation: Evaluation
    started: datetime
    completed: datetime
    _data: Callable[[], pl.DataFrame]

    @property
    def passed(self) -> bool:
        """No rule failed, other than those labelled `severity=warn`."""
        return self.evaluation.passed

    @property
    def score(self) -> float:
        return self.evaluation.score

    @property
    def results(self) -> tuple[RuleResult, ...]:
        return self.evaluation.results

    def __bool__(self) -> bool:
        return self.passed

    def to_json(self) -> dict[str, Any]:
        """The shape of Glue's GetDataQualityResult."""
        times = {"started": self.started, "completed": self.completed}
        return glue_result(self.evaluation, name=self.name, **times)

    def row_outcomes(self, *, skip_filtered: bool = False) -> pl.DataFrame:
        """The rows, each with Glue's four outcome columns. A file is read again for this.

        A row outside a rule's `where` passes it, or with `skip_filtered` skips it.
        """
        return row_outcomes(self._data(), self.results, skip_filtered)

    def lines(self) -> list[tuple[str, str]]:
        """A report: each line's verdict, if it has one, and its text."""
        lines = []
        for result in self.results:
            verdict = "PASS" if result.passed else "WARN" if result.rule.warn_only else "FAIL"
            lines.append((verdict, result.rule.text))
            lines += [("", one_line(line)) for line in (result.message or "").splitlines()]
        for analyzer in self.evaluation.analyzers:
            found = analyzer.metrics | analyzer.distributions  # type: ignore[operator]
            lines.append(("INFO", analyzer.rule.text))
            lines += [("", one_line(f"{key} = {value}")) for key, value in found.items()]
            lines += [("", analyzer.message)] if analyzer.message else []
        return lines

    def summary(self) -> str:
        passed = sum(result.passed for result in self.results)
        name = one_line(self.name)
        return f"{name}: {passed} of {len(self.results)} rules passed on {self.rows:,} rows"

    def __repr__(self) -> str:
        return "\n".join([*(f"{mark:4}  {text}" for mark, text in self.lines()), self.summary()])


def check(
    data: Any,
    rules: str | os.PathLike[str],
    *,
    references: Mapping[str, Any] | None = None,
    row_mode: bool = False,
    history: Mapping[str, Sequence[float]] | None = None,
    columns: Mapping[str, Any] | None = None,
    **read_settings: Any,
) -> CheckResult:
    """Judges `data` by DQDL `rules`, which are text or the path of a file.

    `data` and each reference is a path, or a pandas, Polars or Arrow table. `history` holds earlier
    `result.evaluation.observed` values by key, newest first. `read_settings`, such as `delimiter`
    or `date_format`, apply to every file. `columns` declares those of the file `data`, as a feed
    file does.

    Raises `ConfigError` for a bad ruleset or setting, and `DataError` for data that cannot be read.
    """
    started, ruleset = datetime.now(UTC), _ruleset(rules)
    stated = _stated(read_settings, columns or {})
    settings = stated.source if stated else ReadSettings()
    others = {
        alias: Reference.of(_frame(other, settings)) for alias, other in (references or {}).items()
    }

    def plan_for(types: Mapping[str, str]) -> Plan:
        return Plan(ruleset, types, row_mode=row_mode, now=started)

    if isinstance(data, str | os.PathLike):
        source = _File(Path(data), stated, ruleset, plan_for)
        measured = source.measure(others)
        evaluation = measured.judge(history or {}, local_files(str(data)), headers=source.headers)
        name, rows, read = source.path.name, source.rows, source.frame
    else:
        written = as_polars(data)
        frame = _frame(written, settings)
        plan = plan_for(glue_schema(frame))
        numbers = pl.int_range(1, frame.height + 1, dtype=pl.Int64, eager=True).alias(ROW)
        block = frame.with_columns(numbers).with_columns(pl.lit(_ID, pl.Int64).alias(DELIVERY))
        measured = plan.combine([plan.measure(block)], [_ID], lambda _: others)[_ID]
        evaluation = measured.judge(history or {}, headers=written.columns)
        name, rows, read = "frame", frame.height, written.clone
    return CheckResult(name, rows, ruleset, evaluation, started, datetime.now(UTC), read)


def _ruleset(rules: str | os.PathLike[str]) -> Ruleset:
    if isinstance(rules, str) and not os.path.exists(rules) and set(rules) & set('["<>=\n'):
        return parse_ruleset(rules)
    try:
        return parse_ruleset(Path(rules).read_text(encoding="utf-8-sig"), os.fspath(rules))
    except OSError as error:
        raise ConfigError(f"The ruleset {rules} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"The ruleset {rules} is not UTF-8 text") from None


def _stated(source: Mapping[str, Any], columns: Mapping[str, Any]) -> "FeedSettings | None":
    """Returns the validated settings, if there are any. Pydantic is slow to import."""
    if not (source or columns):
        return None
    from lake_assets.config.file_settings import file_settings

    return file_settings(source, columns)


def _input(path: Path, settings: ReadSettings) -> Input:
    if not path.is_file() or not os.access(path, os.R_OK):
        raise ConfigError(f"{one_line(path)} is not a file that can be read")
    return local_input(path, settings, _ID)


def _frame(data: Any, settings: ReadSettings) -> pl.DataFrame:
    """A whole table, in a lake's names and types."""
    if isinstance(data, str | os.PathLike):
        try:
            return read_frame(_input(Path(data), settings))
        except Unreadable as error:
            raise Unreadable(f"{one_line(os.fspath(data))}: {error}") from None
    frame = as_polars(data)
    names = normalised_names(frame.columns)
    return pl.DataFrame(
        to_lake_types(series.alias(name), settings.timezone)
        for series, name in zip(frame, names, strict=True)
    )


class _NeedsTypes(Exception):
    """Its arguments are columns that were left untyped, and should not have been."""


@dataclass(frozen=True, slots=True)
class _Block:
    partial: BlockStats
    bad_rows: int
    first_problem: Any


class _File:
    def __init__(
        self,
        path: Path,
        stated: "FeedSettings | None",
        ruleset: Ruleset,
        plan_for: Callable[[Mapping[str, str]], Plan],
    ) -> None:
        self.path, self.rows = path, 0
        self.headers: Sequence[str] = ()
        self._input, self._expectation = _input(path, ReadSettings()), Expectation()
        if stated:
            from lake_assets.config.file_settings import input_under

            self._input, self._expectation = input_under(stated, path)
        self._plan_for = plan_for
        clauses = [c for rule in ruleset.rules + ruleset.analyzers for c in rule.body.clauses()]
        self._named = _names_in(clauses)
        self._likely = _names_in([c for c in clauses if c.where or c.type not in _ABOUT_NULLS])
        self._judges_headers = any(RULE_TYPES[clause.type].headers for clause in clauses)
        self._also_needed = set(self._expectation.declared)

    def _needed(self, name: str) -> bool:
        """Columns whose values no rule reads stay text: that is faster, and cannot be ambiguous."""
        return name in self._also_needed or self._likely(name)

    def _prepare(self, columns: Mapping[str, str]) -> Callable[[pl.DataFrame], _Block]:
        plan = self._plan_for(columns)
        if untyped := [name for name in plan.columns_read if not self._needed(name)]:
            raise _NeedsTypes(*untyped)  # as for `select *`
        left_as_text = [name for name in plan.nulls_read if not self._needed(name)]

        def work(block: pl.DataFrame) -> _Block:
            if blanks := [name for name in left_as_text if _has_blanks(block.get_column(name))]:
                raise _NeedsTypes(*blanks)
            problems = block[PROBLEM]
            return _Block(plan.measure(block), problems.count(), problems.first(ignore_nulls=True))

        return work

    def measure(self, references: Mapping[str, Reference]) -> MeasuredDelivery:
        try:
            scanned = scan([self._input], self._expectation, self._prepare, self._needed, CORES)
        except _NeedsTypes as more:
            self._also_needed.update(more.args)
            return self.measure(references)
        reading = scanned.readings[_ID]
        if reading.unreadable:
            raise Unreadable(f"{one_line(self.path)}: {reading.unreadable}")
        blocks = [block for group in scanned.groups for block in group.results]
        if bad_rows := sum(block.bad_rows for block in blocks):
            first = next(block.first_problem for block in blocks if block.bad_rows)
            raise DataError(
                f"{one_line(self.path)} has {bad_rows:,} malformed row(s). The first is {first}"
            )
        self.rows = reading.rows
        if self._judges_headers and reading.layout:
            format = FORMATS[reading.layout.format]
            content = unpacked_start(self._input, whole=format.binary) or self.path
            written = format.written_names(content, reading.layout)
            self.headers = written if [*map(normalise, written)] == [*reading.read_as] else ()
        plan = self._plan_for(reading.read_as)
        return plan.combine([block.partial for block in blocks], [_ID], lambda _: references)[_ID]

    def frame(self) -> pl.DataFrame:
        """A column that a rule names is typed too, unless that is ambiguous."""
        for needed in (lambda name: self._named(name) or self._needed(name), self._needed):
            scanned = scan([self._input], self._expectation, lambda _: pl.DataFrame.clone, needed)
            if not (reading := scanned.readings[_ID]).unreadable:
                break
        else:
            raise Unreadable(f"{one_line(self.path)}: {reading.unreadable}")
        blocks = [
            pl.DataFrame([convert(block.get_column(n), t) for n, t in reading.read_as.items()])
            for group in scanned.groups
            for block in group.results
        ]
        return pl.concat([pl.DataFrame(schema=polars_schema(reading.read_as)), *blocks])


def _names_in(clauses: Sequence[Clause]) -> Callable[[str], bool]:
    words = f"_{'_'.join(normalise(clause.text) for clause in clauses)}_"
    return lambda name: f"_{name.strip('_')}_" in words


def _has_blanks(cells: pl.Series) -> bool:
    """A blank cell is NULL among numbers or dates, and a value among text."""
    if cells.dtype != pl.String:
        return False
    may_be = (cells < "!") | (cells > "\x7f")
    return may_be.any() and (cells.filter(may_be).str.strip_chars() == "").any()
