"""Options that several commands take."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping
from typing import Any

import click

_READING = (
    ("--delimiter", "CHAR", "The separator, or the word tab or whitespace."),
    ("--encoding", "NAME", "For text that is not UTF-8, such as cp1252."),
    ("--date-format", "FORMAT", "Day and month order, such as dd/MM/yyyy."),
    ("--decimal", "MARK", "The decimal mark: a point or a comma."),
    ("--sheet", "NAME", "The worksheet to read."),
)


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that say how a file is written, as a feed's `source` does."""
    command = click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_nested,
        help="Any reading setting of a feed file: source.records=data.items, columns.id.at=1-6.",
    )(command)
    command = click.option(
        "--multiline", is_flag=True, default=None, help="Accept quoted cells that look like rows."
    )(command)
    for name, metavar, text in reversed(_READING):
        command = click.option(name, metavar=metavar, help=text)(command)
    return command


def reading_settings(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the `source` and `columns` settings that those options give."""
    nested = options["settings"]
    named = {k: v for k, v in options.items() if k != "settings" and v not in (None, ())}
    return named | nested.get("source", {}), nested.get("columns", {})


def as_options(message: str, options: Collection[str]) -> str:
    """Returns a reader's advice with the command's options in place of a feed file's keys."""

    def setting(found: re.Match[str]) -> str:
        key, value = found[1], found[2]
        value = value[1:-1] if re.fullmatch(r'"[^\\"[{]*"', value) else value
        if (name := key.removeprefix("source.")) in options:
            option = "--" + name.replace("_", "-")
            return f"`{option}`" if value == "true" else f"`{option} {shlex.quote(value)}`"
        return f"`--set {shlex.quote(f'{key}={value}')}`"

    keys = rf"(?<!--set )(?<!--set ')source\.({'|'.join(options)})\b:?"
    message = re.sub(r"`((?:source|columns)(?:\.\w+)+): (.+?)`", setting, message)
    return re.sub(keys, lambda key: "--" + key[1].replace("_", "-"), message)


def _nested(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for text in texts:
        path, equals, value = text.partition("=")
        *parents, key = path.split(".")
        if not equals or parents[:1] not in (["source"], ["columns"]):
            raise click.BadParameter("write it as source.KEY=VALUE or columns.NAME.KEY=VALUE")
        place = settings
        for parent in parents:
            if not isinstance(place := place.setdefault(parent, {}), dict):
                raise click.BadParameter(f"{parent} is given both whole and in parts")
        place[key] = _value(value)
    return settings


def _value(text: str) -> object:
    """Returns the text as it is, unless it is a YAML list, mapping or quoted string."""
    if len(text) < 2 or text[0] not in '[{"':
        return text
    import yaml

    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        raise click.BadParameter(f"{text} is not valid YAML") from None
