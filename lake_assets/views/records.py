"""Plain values, which a process can take from another without importing Polars or a feed."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

INGEST_STAGES = ("raw", "crawled", "curated")
Metadata = dict[str, Any]
"""Numbers, text, and the three kinds of value below."""


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


class Schema(NamedTuple):
    columns: Mapping[str, str]
    masks: Mapping[str, str]


class Lineage(NamedTuple):
    upstream: str
    sources: Mapping[str, Sequence[str]]
    """By column, the columns of the upstream stage that it is made from."""


class Check(NamedTuple):
    name: str
    description: str
    blocking: bool = False


class Stage(NamedTuple):
    """One asset of a feed."""

    description: str
    kinds: set[str]
    after: Sequence[tuple[str, str]]
    """The stages that it depends on, each with its feed."""
    checks: Sequence[Check]


class Outline(NamedTuple):
    """A feed's assets, before any has run."""

    feed: str
    owners: Sequence[str]
    stages: Mapping[str, Stage]
    expect: timedelta | str | None
    """How often files should come: a span, or a cron schedule."""

    @property
    def steps(self) -> dict[str, Sequence[str]]:
        """The steps of a run, in order, with the stages that each one makes."""
        tables = {stage: [stage] for stage in self.stages if stage not in INGEST_STAGES}
        return {"ingest": INGEST_STAGES, **tables}


class Made(NamedTuple):
    stage: str
    metadata: Metadata


class Verdict(NamedTuple):
    stage: str
    check: str
    passed: bool
    description: str | None = None
    warning: bool = False
    metadata: Metadata | None = None
