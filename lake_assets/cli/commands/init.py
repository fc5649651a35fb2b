"""`lake init` and `lake demo`."""

from pathlib import Path

import click

from lake_assets.cli.session import Session, pass_session
from lake_assets.errors import ConfigError


@click.command()
@click.argument("target", required=False, metavar="[DIR]")
@pass_session
def init(session: Session, target: str | None) -> None:
    """Start an empty project. Files that exist are kept.

    \b
    Example:
      lake init my-lake
    """
    from lake_assets.config.scaffold import scaffold

    root = Path(target or session.folder)
    created = scaffold(root)
    session.emit({"project": str(root.resolve()), "created": created})
    session.say(
        f"Created {', '.join(created)} in {root.resolve()}." if created else "Nothing was missing."
    )
    session.say("Next: `lake add FEED SAMPLE` drafts a feed from a file.")


@click.command()
@click.argument("target", required=False, metavar="[DIR]")
@click.option("--aws", is_flag=True, help="On local stand-ins for AWS and Snowflake ([dev] extra).")
@pass_session
def demo(session: Session, target: str | None, aws: bool) -> None:
    """Build a sample project, and walk it through good, drifted and bad deliveries.

    DIR must be new or empty. By default it is this folder if that is empty, else ./demo.

    \b
    Example:
      lake demo && cd demo && lake dev
    """
    from lake_assets.cli.demo.aws import cloud_tour
    from lake_assets.cli.demo.local import tour

    root = Path(target or session.folder)
    if not target and session.folder == "." and any(root.iterdir()):
        root /= "demo"
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise ConfigError(f"{root} is not empty. Name a new folder: lake demo DIR")
    (cloud_tour if aws else tour)(session, root)
    session.emit({"project": str(root.resolve())})
