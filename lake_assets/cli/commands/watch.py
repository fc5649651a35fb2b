"""`lake watch`."""

from typing import Any

import click

from lake_assets.cli.session import Session, pass_session
from lake_assets.errors import ConfigError, LakeError, did_you_mean


@click.command()
@click.argument("tables", nargs=-1, metavar="[DB.TABLE]...")
@pass_session
def watch(session: Session, tables: tuple[str, ...]) -> None:
    """Look now for drift in the tables under `watch` in lake.yaml.

    Runs each table's crawler, alerts on what changed since the last look, and
    prunes old versions. Dagster does the same on each table's `cron`.

    \b
    Example:
      lake watch crm.contacts
    """
    from lake_assets.admin.watch import watch_table

    watches, file = session.project.settings.watch, session.project.settings_file
    if not watches:
        raise ConfigError(f"Nothing is watched. Add `watch: [{{table: DB.TABLE}}]` to {file}.")
    known = [each.table for each in watches]
    for table in tables:
        if table not in known:
            raise ConfigError(f"{file} does not watch {table}.{did_you_mean(table, known)}")
    reports: list[dict[str, Any]] = []
    exit_codes = []
    for each in (w for w in watches if not tables or w.table in tables):
        if each.crawler:
            session.say(f"{each.table}: waiting for the crawler {each.crawler}")
        try:
            report = watch_table(session.services, each)
        except LakeError as error:
            session.say(f"{each.table}: {error}", "red")
            reports.append({"table": each.table, "error": str(error)})
            exit_codes.append(error.exit_code)
            continue
        reports.append(report.to_json())
        outcome = "changed" if report.changes else "no drift"
        pruned = f"; old versions deleted: {report.pruned}" if report.pruned else ""
        session.say(f"{each.table}: {outcome}, at version {report.version}{pruned}")
        for change in report.changes:
            session.say(f"  {change.describe()}", "yellow")
    session.emit({"tables": reports})
    click.get_current_context().exit(min(exit_codes, default=0))
