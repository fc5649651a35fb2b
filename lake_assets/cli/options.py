"""Options that several commands take."""

from collections.abc import Callable
from typing import Any

import click

_READING = (
    ("--delimiter", "CHAR", "One character, or the word tab."),
    ("--encoding", "NAME", "For text that is not UTF-8, such as cp1252."),
    ("--date-format", "FORMAT", "Day and month order, such as dd/MM/yyyy."),
    ("--decimal", "MARK", "The decimal mark: a point or a comma."),
    ("--sheet", "NAME", "The worksheet to read."),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that say how a file is written, as a feed's `source` does."""
    command = click.option(
        "--multiline", is_flag=True, default=None, help="Accept quoted cells that look like rows."
    )(command)
    for name, metavar, text in reversed(_READING):
        command = click.option(name, metavar=metavar, help=text)(command)
    return command
