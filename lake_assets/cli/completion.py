"""Lets a shell complete feed names."""

import click
from click.shell_completion import CompletionItem

from lake_assets.errors import ConfigError


class FeedName(click.ParamType):
    """An argument that a shell completes from the project's feeds."""

    name = "feed"

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        from lake_assets.config.loading import FEED_NAME, Project

        given = {k: v for c in (ctx.find_root(), ctx) for k, v in c.params.items() if v}
        try:
            names = Project(given.get("folder", "."), given.get("env")).feed_names
        except ConfigError:
            return []
        return [
            CompletionItem(name)
            for name in names
            if name.startswith(incomplete) and FEED_NAME.fullmatch(name)
        ]


def complete_feed_names(command: click.Command) -> None:
    for param in command.params:
        if isinstance(param, click.Argument) and "FEED" in param.human_readable_name:
            param.type = FeedName()
    for subcommand in command.commands.values() if isinstance(command, click.Group) else ():
        complete_feed_names(subcommand)
