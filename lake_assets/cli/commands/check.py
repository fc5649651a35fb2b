"""`lake check`."""

from pathlib import Path
from typing import Any

import click

from lake_assets.cli.options import as_options, reading_options, reading_settings
from lake_assets.cli.session import Session, pass_session
from lake_assets.errors import ConfigError, DataError
from lake_assets.escaping import printable

_COLOURS = {"PASS": "green", "FAIL": "red", "WARN": "yellow"}
_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("file", type=_FILE)
@click.option("--rules", required=True, metavar="RULES", help="A .dqdl file, or DQDL text.")
@click.option("--ref", "refs", multiple=True, metavar="ALIAS=FILE", help="A reference table.")
@click.option("--row-mode", is_flag=True, help="Combine `and` and `or` row by row (Glue's ROW).")
@click.option("--format", metavar="NAME", help="Such as csv, jsonl, parquet or fixed.")
@reading_options
@click.option("--timezone", metavar="ZONE", help="Of timestamps that name none. Default: UTC.")
@click.option("--null-values", multiple=True, metavar="TEXT", help="A spelling of NULL.")
@click.option("--skip-rows", type=int, metavar="N", help="Lines above the header.")
@pass_session
def check(
    session: Session, file: Path, rules: str, refs: tuple[str, ...], row_mode: bool, **options: Any
) -> None:
    """Run a DQDL ruleset on a data file, with no project.

    Exits 0 when every rule passes or only warns, and 1 when one fails or the file is malformed.
    The reading options apply to the references too, but for `--set columns`.
    --json prints the shape of AWS Glue's GetDataQualityResult.

    \b
    Example:
      lake check orders.csv --rules orders.dqdl --ref customers=customers.parquet
    """
    from lake_assets import checking

    references = {}
    for alias, _, path in (ref.partition("=") for ref in refs):
        if not alias or not path or alias in references:
            raise ConfigError("Write each --ref as ALIAS=FILE, with an alias of its own.")
        references[alias] = path
    source, columns = reading_settings(options)
    try:
        result = checking.check(
            file, rules, references=references, row_mode=row_mode, columns=columns, **source
        )
    except DataError as error:
        raise DataError(as_options(str(error), options)) from None
    for warning in result.ruleset.warnings:
        click.secho("Warning: " + printable(warning), err=True, fg="yellow")
    session.emit(result.to_json())
    if not session.json:
        for verdict, text in result.lines():
            session.say(f"{verdict:4}  {text}", _COLOURS.get(verdict))
        session.say(result.summary(), bold=True)
    if not result.passed:
        click.get_current_context().exit(DataError.exit_code)
