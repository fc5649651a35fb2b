"""The generated references, help and completion."""

import shlex

import click
import pytest
from click.testing import CliRunner

from lake_assets.cli import main
from scripts.references import commands, pages


def test_the_references_are_not_stale():
    for path, text in pages().items():
        assert path.read_text() == text, f"{path.name} is stale: run `make docs`"


@pytest.mark.parametrize("context", list(commands()), ids=lambda context: context.command_path)
def test_help_has_an_example_whose_options_exist(context):
    example = context.command.help.partition("Example")[2].splitlines()[1]
    own = next(part for part in example.split("&&") if context.command_path in part)
    if not isinstance(context.command, click.Group):
        known = {option for param in context.command.params for option in param.opts}
        assert {word for word in shlex.split(own) if word.startswith("--")} <= known


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sta", ["status"]),
        ("run o", ["offers", "orders"]),
        ("approve or", ["orders"]),
        ("schema history p", ["people"]),
        ("schema diff p", ["people"]),
        ("report orders p", ["people"]),
        ("add o", []),
        ("run --dry", ["--dry-run"]),
        ("run --project nowhere o", []),
    ],
)
def test_a_shell_completes_commands_and_feeds(box, typed, offered):
    for name in ("orders", "offers", "people", "o$(x)"):
        box.feed(name)
    words = ["lake", "--project", str(box.root), *typed.split()]
    asked = {"COMP_WORDS": shlex.join(words), "COMP_CWORD": str(len(words) - 1)}
    env = {"_LAKE_COMPLETE": "bash_complete", **asked}
    output = CliRunner().invoke(main, prog_name="lake", env=env).output
    assert [line.removeprefix("plain,") for line in output.split()] == offered


def test_a_mistyped_command_names_the_nearest(box):
    assert "Did you mean `status`?" in box.lake("statsu", code=2).output
