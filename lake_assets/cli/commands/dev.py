"""`lake dev`."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lake_assets.cli.session import Session, pass_session
from lake_assets.errors import ConfigError, ServiceError

if TYPE_CHECKING:
    from lake_assets.config.loading import Project

HOST = "127.0.0.1"
POLL_SECONDS = 1
LOG = "dev.log"


@click.command()
@click.option(
    "--port",
    "-p",
    type=click.IntRange(1, 65535),
    default=3000,
    show_default=True,
    help="The UI's port.",
)
@pass_session
def dev(session: Session, port: int) -> None:
    """Start Dagster's UI and daemon on 127.0.0.1, with the sensors on.

    Feed files that are added or edited take effect while it runs. Ctrl-C ends it.

    \b
    Example:
      lake dev --port 3000
    """
    from filelock import FileLock, Timeout

    from lake_assets.defs.home import create_dagster_home

    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise ConfigError(f"Port {port}: {reason}. Choose another with --port.") from None
    home = create_dagster_home(session.project)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            suppress(KeyboardInterrupt),
            FileLock(home / "dev.lock", timeout=0),
            _dagster(session.project, home, port) as dagster,
        ):
            try:
                session.say(f"Starting Dagster. Its log is {home / LOG}.")
                _supervise(session, dagster, port)
                raise ServiceError(f"Dagster stopped by itself. {home / LOG} says why.")
            except KeyboardInterrupt:
                session.say("Stopping Dagster.")
    except Timeout:
        raise ConfigError(f"Another `lake dev` already runs on {home}.") from None


def _dagster(project: "Project", home: Path, port: int) -> subprocess.Popen[bytes]:
    """Leaving its `with` block closes the supervisor's input, and waits for the end."""
    environment = os.environ | {
        "DAGSTER_HOME": str(home),
        "LAKE_PROJECT": str(project.root),
        "LAKE_ENV": project.env or "",
    }
    command = [sys.executable, "-m", "dagster", "dev", "-m", "lake_assets.definitions"]
    command += ["--host", HOST, "--port", str(port), "--log-level", "warning"]
    (home / LOG).unlink(missing_ok=True)
    with (home / LOG).open("ab") as log:  # appending, since a change of mask empties it
        return subprocess.Popen(
            [sys.executable, "-m", "lake_assets.cli.process_supervisor", *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=environment,
            cwd=home,  # in the project, Dagster would read .env once and for all
            start_new_session=True,
        )


def _supervise(session: Session, dagster: subprocess.Popen[bytes], port: int) -> None:
    """Returns only if Dagster ends."""
    loaded, is_up = _edit_times(session.project), False
    _warn_of_mistakes(session)
    while dagster.poll() is None:
        time.sleep(POLL_SECONDS)
        if not is_up:
            if is_up := _ask(port, "{ version }"):
                session.emit({"url": f"http://{HOST}:{port}"})
                session.say(f"Dagster is up at http://{HOST}:{port}. Ctrl-C ends it.", "green")
        elif (edited := _edit_times(session.project)) != loaded and _ask(
            port, "mutation { reloadWorkspace { __typename } }"
        ):
            loaded = edited
            session.say("Read the project's files again.")
            _warn_of_mistakes(session)


def _warn_of_mistakes(session: Session) -> None:
    from lake_assets.config.loading import Project

    try:
        mistakes = list(Project(session.folder, session.env).feeds()[1].values())
    except ConfigError as error:
        mistakes = [error]
    for mistake in mistakes:
        session.warn(str(mistake))


def _edit_times(project: "Project") -> dict[Path, int]:
    root = project.root
    files = [root / project.settings_file, root / ".env", *root.glob("feeds/**/[!.]*")]
    files += [*root.glob("*.dqdl"), *root.glob("*/*.dqdl")]
    times = {}
    for file in files:
        if file.suffix in (".yaml", ".yml", ".dqdl") or file.name == ".env":
            with suppress(OSError):
                times[file] = file.stat().st_mtime_ns
    return times


def _ask(port: int, query: str) -> bool:
    """Whether the UI's GraphQL server answered."""
    from http.client import HTTPConnection, HTTPException

    with suppress(OSError, HTTPException), closing(HTTPConnection(HOST, port, 180)) as server:
        body = json.dumps({"query": query})
        server.request("POST", "/graphql", body, {"Content-Type": "application/json"})
        return server.getresponse().status == 200
    return False
