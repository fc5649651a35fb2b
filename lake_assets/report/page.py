"""Renders the report as HTML. The template escapes every value."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from lake_assets.pipeline.review.advice import explain
from lake_assets.report.contents import FeedReport, Verdict


class Point(NamedTuple):
    """A point of a trend chart. Coordinates run from 0 to 1, rightwards and upwards."""

    x: float
    y: float
    verdict: Verdict


def render(feeds: Sequence[FeedReport]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "explain": explain,
        "moment": _moment,
        "number": _number,
        "points": _points,
        "visible": _visible,
    }
    return environment.get_template("page.html").render(feeds=feeds, now=datetime.now(UTC))


def _points(verdicts: Sequence[Verdict]) -> list[Point]:
    """A verdict whose value is withheld, or never varies, lies at half height."""
    values = [verdict.value for verdict in verdicts if verdict.value is not None]
    low, high = min(values, default=0), max(values, default=0)
    return [
        Point(
            x=(place + 0.5) / len(verdicts),
            y=0.5 if verdict.value is None or low == high else (verdict.value - low) / (high - low),
            verdict=verdict,
        )
        for place, verdict in enumerate(verdicts)
    ]


def _moment(time: datetime | float) -> str:
    moment = time if isinstance(time, datetime) else datetime.fromtimestamp(time, UTC)
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M}"


def _number(value: float | None) -> str:
    if value is None:
        return ""
    # Enough digits that one bad row in a million does not round to a clean 1.
    return f"{value:,.0f}" if value == int(value) else f"{value:,.8g}"


def _visible(text: str) -> str:
    """A control character could reverse or hide the text around it."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("\n", " "))
