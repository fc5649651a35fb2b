"""`lake catalog`."""

import os

import click

from lake_assets.cli.session import Session, pass_session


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
