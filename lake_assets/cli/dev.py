"""`lake dev`."""

import os
import sys

import click

from lake_assets.cli.session import Session, pass_session


@click.command()
@click.option("--port", "-p", default=3000, show_default=True, help="The UI's port.")
@pass_session
def dev(session: Session, port: int) -> None:
    """Start Dagster's UI and daemon on 127.0.0.1, with the sensors on.

    \b
    Example:
      lake dev --port 3000
    """
    from lake_assets.defs.home import dagster_home

    project = session.project
    for error in project.feeds()[1].values():
        session.warn(str(error))
    environment = os.environ | {
        "DAGSTER_HOME": str(dagster_home(project)),
        "LAKE_PROJECT": str(project.root),
        "LAKE_ENV": project.env or "",
    }
    session.say(f"Starting Dagster at http://127.0.0.1:{port}")
    arguments = ["dev", "-m", "lake_assets.definitions", "-h", "127.0.0.1", "-p", str(port)]
    os.chdir(project.root)
    os.execve(sys.executable, [sys.executable, "-m", "dagster", *arguments], environment)
