"""A step's outcome, as Dagster's events."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import dagster as dg

from lake_assets.errors import LakeError
from lake_assets.views.records import Lineage, Made, Metadata, Schema, Table, Verdict

Events = Iterator[dg.MaterializeResult | dg.AssetCheckResult]


def events_of(
    context: dg.AssetExecutionContext, feed: str, events: Sequence[Made | Verdict]
) -> Events:
    """Those that the run has selected."""
    assets, checks = context.selected_asset_keys, context.selected_asset_check_keys
    for event in events:
        key, metadata = dg.AssetKey([event.stage, feed]), _values(feed, event.metadata or {})
        if isinstance(event, Made):
            if key in assets:
                yield dg.MaterializeResult(asset_key=key, metadata=metadata)
        elif dg.AssetCheckKey(key, event.check) in checks:
            yield dg.AssetCheckResult(
                passed=event.passed,
                asset_key=key,
                check_name=event.check,
                description=event.description,
                severity=dg.AssetCheckSeverity("WARN" if event.warning else "ERROR"),
                metadata=metadata,
            )


@contextmanager
def known_failures() -> Iterator[None]:
    try:
        yield
    except LakeError as error:
        failure = dg.Failure(
            str(error), {"exit_code": error.exit_code}, allow_retries=error.exit_code == 3
        )
    else:
        return
    # Raised outside the handler: Dagster logs an error's whole context, which may quote data.
    try:
        raise failure
    finally:
        failure.__context__ = None


def _values(feed: str, metadata: Metadata) -> Metadata:
    return {label: _value(feed, value) for label, value in metadata.items()}


def _value(feed: str, value: Any) -> Any:
    match value:
        case Table(headers, rows):
            return dg.MetadataValue.table(
                [dg.TableRecord(dict(zip(headers, row, strict=True))) for row in rows],
                dg.TableSchema([dg.TableColumn(header) for header in headers]),
            )
        case Schema(columns, masks):
            return dg.TableSchema(
                [
                    dg.TableColumn(n, kind, tags={"masked": masks[n]} if n in masks else None)
                    for n, kind in columns.items()
                ]
            )
        case Lineage(upstream, sources):
            key = dg.AssetKey([upstream, feed])
            return dg.TableColumnLineage(
                {name: [dg.TableColumnDep(key, c) for c in read] for name, read in sources.items()}
            )
    return value
