"""`lake setup`, `doctor`, `catalog` and `watch`."""

import json
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import click

from lake_assets.cli.session import Session, pass_session
from lake_assets.errors import ConfigError, LakeError, did_you_mean

if TYPE_CHECKING:
    from lake_assets.admin.setup import Finding

_COLOURS = {"ok": None, "created": "green", "failed": "red"}


@click.command()
@click.option("--print", "only_print", is_flag=True, help="Make nothing; only print the access.")
@pass_session
def setup(session: Session, only_print: bool) -> None:
    """Make the missing buckets, tables, topics and queues.

    Whatever exists is left as it is. Then prints the least IAM policy and
    Snowflake grants under which the project runs.

    \b
    Example:
      lake setup --env prod
    """
    from lake_assets.admin.iam import least_policy
    from lake_assets.admin.setup import provision

    findings = [] if only_print else _show(session, provision(session.services))
    if policy := least_policy(session.services):
        session.say("\nThe least IAM policy for running this project:", bold=True)
        session.say(json.dumps(policy, indent=2))
    grants: list[str] = []
    if session.project.settings.warehouse.type == "snowflake":
        from lake_assets.services.warehouse.opening import snowflake_grants

        grants = snowflake_grants(session.project)
        session.say("\nThe Snowflake grants:", bold=True)
        session.say("\n".join(grants))
    if not (policy or grants):
        session.say("This project is all local, so it needs no policy or grants.")
    _finish(session, findings, iam_policy=policy, snowflake_grants=grants)


@click.command()
@click.option("--send-alerts", is_flag=True, help="Also send a test alert to each destination.")
@pass_session
def doctor(session: Session, send_alerts: bool) -> None:
    """Test every feed file, and access to every service.

    Loads nothing. Exits with 2 for wrong configuration, or else with 3 for a
    service that fails or refuses.

    \b
    Example:
      lake doctor --env prod --send-alerts
    """
    from lake_assets.admin.doctor import examine

    _finish(session, _show(session, examine(session.services, send_alerts)))


@click.group()
def catalog() -> None:
    """Register tables that something else wrote.

    \b
    Example:
      lake catalog add s3://acme/delta/clicks
    """


@catalog.command()
@click.argument("path")
@click.option("--name", metavar="[DATABASE.]TABLE", help="By default the folder's name.")
@pass_session
def add(session: Session, path: str, name: str | None) -> None:
    """Register the Delta table at PATH, in the form that Athena reads.

    Run it again after the table's schema changes.

    \b
    Example:
      lake catalog add s3://acme/delta/clicks --name web.clicks
    """
    from lake_assets.admin.external_table import register_delta

    location = os.path.abspath(path) if os.path.exists(path) else path
    table, reader_version = register_delta(session.services, location, name)
    full_name = f"{table.database}.{table.name}"
    session.say(f"Registered {full_name}, with {len(table.columns)} columns, at {table.location}.")
    if reader_version > 1:
        session.say(
            f"It needs Delta reader version {reader_version}, and Athena's DDL takes only 1.",
            "yellow",
        )
    session.emit(
        {
            "table": full_name,
            "location": table.location,
            "columns": table.columns,
            "partition_keys": table.partition_keys,
            "reader_version": reader_version,
        }
    )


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


def _show(session: Session, findings: Iterable["Finding"]) -> list["Finding"]:
    """Prints each as it comes, since a service that is down takes a while to give up on."""
    shown = []
    for finding in findings:
        detail = f": {finding.detail}" if finding.detail else ""
        session.say(f"{finding.status:<8}{finding.part}{detail}", _COLOURS[finding.status])
        shown.append(finding)
    return shown


def _finish(session: Session, findings: list["Finding"], **more: object) -> None:
    exit_code = min((finding.exit_code for finding in findings if finding.exit_code), default=0)
    parts = [{"part": f.part, "status": f.status, "detail": f.detail} for f in findings]
    session.emit({"ok": not exit_code, "parts": parts, **more})
    click.get_current_context().exit(exit_code)
