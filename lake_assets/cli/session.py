"""What every command shares: the project, `--json`, and how to print."""

import functools
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click

from lake_assets.errors import ConfigError
from lake_assets.escaping import one_line, printable

if TYPE_CHECKING:
    from lake_assets.config.loading import Project
    from lake_assets.pipeline.context import FeedContext
    from lake_assets.services.connect import Services

_COLOURS = {"loaded": "green", "held": "red", "pending": "yellow", "PASS": "green", "FAIL": "red"}


def _json_value(value: object) -> object:
    if isinstance(value, Decimal):  # a number, unless a JSON reader would lose digits of it
        if value == value.to_integral_value():
            return int(value)
        return float(value) if Decimal(str(float(value))) == value else str(value)
    return value.isoformat() if isinstance(value, date) else str(value)


class Session:
    """One command's project, services and output."""

    def __init__(self, folder: str, env: str | None, as_json: bool) -> None:
        self.folder = folder
        self.env = env
        self.json = as_json

    @cached_property
    def project(self) -> "Project":
        from lake_assets.config.loading import Project

        return Project(self.folder, self.env)

    @cached_property
    def services(self) -> "Services":
        from lake_assets.services.connect import Services

        return Services(self.project)

    def feed_context(self, feed: str) -> "FeedContext":
        from lake_assets.pipeline.context import FeedContext

        return FeedContext(self.project.feed(feed), self.services)

    def emit(self, document: object) -> None:
        """Prints the JSON document under `--json`, where it is all of standard output."""
        if self.json:
            click.echo(json.dumps(document, default=_json_value))
            click.get_current_context().meta["emitted"] = True

    def say(self, text: str = "", colour: str | None = None, bold: bool = False) -> None:
        """Prints text for people: to standard error under `--json`."""
        click.secho(printable(text), err=self.json, fg=colour, bold=bold or None)

    def say_lines(
        self, lines: Iterable[str], colour: str | None = None, bold: bool = False
    ) -> None:
        """Prints each as exactly one line, whatever names or values are in it."""
        self.say("\n".join(map(one_line, lines)), colour, bold)

    def warn(self, text: str) -> None:
        click.secho(printable(text), err=True, fg="red")

    @contextmanager
    def progress(self, text: str) -> Iterator[None]:
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = (
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            TimeElapsedColumn(),
        )
        with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
            progress.add_task(one_line(text), total=None)
            yield

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        cells = [["" if cell is None else one_line(cell) for cell in row] for row in rows]
        names = [one_line(header) for header in headers]
        if self.json or not sys.stdout.isatty():
            widths = [max(map(len, column)) for column in zip(names, *cells, strict=True)]
            for row in (names, *cells):
                self.say("  ".join(map(str.ljust, row, widths)).rstrip())
            return
        from rich import box
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in names:
            table.add_column(Text(name), overflow="fold")
        for row in cells:
            table.add_row(*(Text(cell, style=_COLOURS.get(cell, "")) for cell in row))
        Console().print(table)

    def confirm(self, question: str, yes: bool) -> None:
        if yes:
            return
        try:
            agreed = click.confirm(question, err=True)
        except click.Abort:
            agreed = False
        if not agreed:
            raise ConfigError("Nothing was changed. Add --yes to go ahead without being asked.")


def project_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `--project`, `--env` and `--json`, which may come before or after the command."""
    for option in (
        click.option("--json", "as_json", is_flag=True, help="Print one JSON document."),
        click.option("--env", metavar="NAME", help="Read lake.NAME.yaml in place of lake.yaml."),
        click.option("--project", "folder", metavar="DIR", help="The project's folder."),
    ):
        command = option(command)
    return command


def pass_session(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the project options, and passes the command a `Session` in their place."""

    @functools.wraps(command)
    def with_session(folder: str | None, env: str | None, as_json: bool, **options: Any) -> Any:
        context = click.get_current_context()
        outer = context.find_root().params
        session = Session(
            folder or outer.get("folder") or ".",
            env or outer.get("env"),
            as_json or bool(outer.get("as_json")),
        )
        context.meta["json"] = session.json
        return command(session, **options)

    return project_options(with_session)
