"""Writes docs/feed-reference.md from the models, and docs/commands.md from Click: `make docs`."""

import inspect
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from lake_assets.cli import main
from lake_assets.config.feed import FeedSettings
from lake_assets.config.project import ProjectSettings

DOCS = Path(__file__).resolve().parents[1] / "docs"
GENERATED = "<!-- Written by `make docs` from the code. Edit the code, not this page. -->"
Schema = dict[str, Any]

KEYS_INTRODUCTION = """\
# Feed and project keys

```yaml
# feeds/orders.yaml
source: {pattern: "*.csv", date_format: dd/MM/yyyy}
load: upsert
key: [order_id]
mask: {email: hash}
```

A feed's settings are in `feeds/<name>.yaml`, where the name may use a-z, 0-9 and `_`. The project's
settings are in `lake.yaml`; `--env prod` reads `lake.prod.yaml` instead. The
[glossary](glossary.md) explains the terms.

- `${VAR}` in any value reads the environment, or the project's `.env`.
- Where a key takes a word or further keys, the word is short for `{type: word}`. For `drift` it
  sets all three keys.
- An unknown key is an error that names the file, the line and the nearest valid key. A broken
  feed file stops its own feed only.
- `lake init` and `lake add` write JSON Schemas to `.lake/`. An editor with the YAML language
  server completes and checks a feed file whose first line is
  `# yaml-language-server: $schema=../.lake/feed.schema.json`. In a fresh clone, `lake init` writes
  them again.
"""
COMPLETION = """\
## Shell completion

Commands, options and feed names complete once this line is in your shell's start-up file.

| Shell | Line |
|---|---|
| bash 4.4 or later | `eval "$(_LAKE_COMPLETE=bash_source lake)"` |
| zsh | `eval "$(_LAKE_COMPLETE=zsh_source lake)"` |
| fish | `_LAKE_COMPLETE=fish_source lake \\| source` |
"""
_PLAIN = {"string": "text", "integer": "whole number", "boolean": "`true`, `false`"}


def pages() -> dict[Path, str]:
    return {DOCS / "feed-reference.md": _keys_page(), DOCS / "commands.md": _commands_page()}


def _table(headers: list[str], rows: list[list[str]]) -> str:
    cells = [[" ".join(cell.replace("|", "\\|").split()) for cell in row] for row in rows]
    lines = ["| " + " | ".join(row) + " |" for row in (headers, *cells)]
    return "\n".join([lines[0], "|" + "---|" * len(headers), *lines[1:]]) + "\n"


def _keys_page() -> str:
    parts = [GENERATED, KEYS_INTRODUCTION]
    for title, model in (("A feed file", FeedSettings), ("lake.yaml", ProjectSettings)):
        schema = model.model_json_schema()
        parts += [f"## {title}\n", *_sections(schema, schema["$defs"], "")]
    return "\n".join(parts)


def _sections(schema: Schema, models: Schema, path: str) -> Iterator[str]:
    if path:
        yield f"### `{path}`\n"
    yield f"{schema['description']}\n"
    required = schema.get("required", ())
    rows = [
        [f"`{key}`", _values(field), _default(field, key in required), _meaning(field, models)]
        for key, field in schema["properties"].items()
    ]
    yield _table(["Key", "Values", "Default", "Meaning"], rows)
    for key, field in schema["properties"].items():
        for suffix, model in _nested(field):
            yield from _sections(models[model], models, f"{path}.{key}{suffix}".lstrip("."))


def _meaning(field: Schema, models: Schema) -> str:
    """Pydantic leaves out a description that repeats its model's."""
    return field.get("description") or models[next(_nested(field))[1]]["description"]


def _nested(field: Schema, suffix: str = "") -> Iterator[tuple[str, str]]:
    if "$ref" in field:
        yield suffix, field["$ref"].rpartition("/")[2]
    for choice in field.get("anyOf", ()):
        yield from _nested(choice, suffix)
    for key, mark in (("items", "[]"), ("additionalProperties", ".<name>")):
        if isinstance(field.get(key), dict):
            yield from _nested(field[key], suffix + mark)


def _values(field: Schema) -> str:
    if "anyOf" in field:
        choices = [choice for choice in field["anyOf"] if choice.get("type") != "null"]
        if len(choices) == 2 and choices[1].get("type") == "array":
            return f"{_values(choices[0])}: one, or a list"
        return "; or ".join(map(_values, choices))
    if "$ref" in field:
        return "keys below"
    if "enum" in field:
        return ", ".join(f"`{word}`" for word in field["enum"])
    if field["type"] == "array":
        return f"a list: {_values(field['items'])}"
    if field["type"] == "object":
        return f"by name: {_values(field['additionalProperties'])}"
    return _PLAIN.get(field["type"], field["type"])


def _default(field: Schema, required: bool) -> str:
    value = field.get("default")
    if value is None or value in ([], {}):
        return "required" if required else ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def commands(parent: click.Context | None = None) -> Iterator[click.Context]:
    """Every command below `lake`, in the order of its help."""
    parent = parent or click.Context(main, info_name="lake")
    if isinstance(group := parent.command, click.Group):
        for name in group.list_commands(parent):
            yield (context := click.Context(group.get_command(parent, name), parent, name))
            yield from commands(context)


def _commands_page() -> str:
    shared = {param.name for param in main.params}
    index = [
        [
            f"[`{c.command_path}`](#{c.command_path.replace(' ', '-')})",
            c.command.get_short_help_str(200),
        ]
        for c in commands()
    ]
    parts = [GENERATED, "# Commands\n", *_help(main), "Every command takes these options.\n"]
    parts += [*_options(click.Context(main), {"version"}), _table(["Command", "Does"], index)]
    for context in commands():
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)])
        parts += [f"## {context.command_path}\n", f"`{usage}`\n", *_help(context.command)]
        parts += _options(context, shared)
    return "\n".join([*parts, COMPLETION])


def _help(command: click.Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").replace("\b\n", "").split("\n\n"):
        heading, _, example = paragraph.partition("\n")
        is_example = heading.startswith("Example")
        yield f"```sh\n{textwrap.dedent(example)}\n```\n" if is_example else f"{paragraph}\n"


def _options(context: click.Context, left_out: set[str | None]) -> Iterator[str]:
    params = [param for param in context.command.params if param.name not in left_out]
    records = filter(
        None, (p.get_help_record(context) for p in params if isinstance(p, click.Option))
    )
    if rows := [[f"`{flags}`", text] for flags, text in records]:
        yield _table(["Option", "Meaning"], rows)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
