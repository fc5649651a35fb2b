"""`lake report`."""

from pathlib import Path

import click

from lake_assets.cli.session import Session, pass_session
from lake_assets.errors import ConfigError


@click.command()
@click.argument("feeds", nargs=-1, metavar="[FEED]...")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="lake-report.html",
    show_default=True,
    help="Where to write the page.",
)
@pass_session
def report(session: Session, feeds: tuple[str, ...], output: Path) -> None:
    """Write one HTML page of deliveries, quality trends and schema history.

    The page needs no network and has no scripts. It leaves out rows, storage locations, and who
    made a decision and why. For a partner, name only their feeds: the default is all.

    \b
    Example:
      lake report orders --output acme.html
    """
    from lake_assets.report.contents import feed_report
    from lake_assets.report.page import render

    sound, broken = session.project.feeds(feeds)
    for error in broken.values():
        session.warn(str(error))
    if not sound:
        raise ConfigError(f"There is no sound feed to report on in {session.project.root}.")
    page = render([feed_report(session.feed_context(feed.name)) for feed in sound])
    try:
        output.write_text(page, encoding="utf-8")
    except OSError as error:
        raise ConfigError(f"Cannot write {output}: {error.strerror}.") from None
    names = [feed.name for feed in sound]
    session.emit({"report": str(output.resolve()), "feeds": names})
    session.say(f"Wrote {output}, on {', '.join(names)}.")
    raise SystemExit(ConfigError.exit_code if broken else 0)
