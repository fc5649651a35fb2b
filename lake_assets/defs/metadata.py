"""The metadata that each asset shows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from lake_assets.config.loading import Feed
from lake_assets.defs import text
from lake_assets.engines import parquet
from lake_assets.engines.data_files import DataFile
from lake_assets.ledger.entries import Delivery, Entry
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.publish.delta_table import DeltaTable
from lake_assets.pipeline.publish.tables import table_columns
from lake_assets.schema.names import RESERVED

Metadata = dict[str, Any]
PREVIEW_ROWS = 5
PREVIEW_COLUMNS = 30
CHANGES_SHOWN = 100


def raw(ctx: FeedContext, arrived: Sequence[Delivery]) -> Metadata:
    return {
        "dagster/uri": ctx.feed.source,
        "files": len(arrived),
        "bytes": sum(delivery.size for delivery in arrived),
    }


def crawled(ctx: FeedContext, judged: Sequence[Delivery]) -> Metadata:
    metadata: Metadata = {"rows_in": sum(delivery.rows for delivery in judged)}
    states = Counter(delivery.state for delivery in judged)
    metadata |= {f"files_{state}": states[state] for state in ("loaded", "held", "duplicate")}
    if ctx.state.crawl:
        metadata["dagster/column_schema"] = _schema(ctx.feed, ctx.state.crawl.columns)
    first_seen = {change: d.file for d in reversed(judged) for change in d.changes}
    if first_seen:
        rows = [(file, c.change, c.column, c.old, c.new) for c, file in first_seen.items()]
        headers = ("file", "change", "column", "from", "to")
        metadata["drift"] = text.table(headers, rows[:CHANGES_SHOWN])
    return metadata


def decision(entry: Entry) -> Metadata:
    if not (made := entry.decision):
        return {}
    files = [(f"#{d.id}", d.file) for d in entry.deliveries[:CHANGES_SHOWN]]
    return {
        "decision": made.action,
        "decided_by": made.by,
        "reason": made.reason or "",
        "deliveries": text.table(("id", "file"), files),
    }


def row_counts(judged: Sequence[Delivery]) -> Metadata:
    return {
        "rows_loaded": sum(delivery.loaded for delivery in judged),
        "rows_quarantined": sum(delivery.quarantined for delivery in judged),
        "rows_filtered": sum(delivery.filtered for delivery in judged),
    }


def curated(ctx: FeedContext) -> Metadata:
    return {
        "dagster/uri": ctx.store.url(f"curated/{ctx.name}"),
        "dagster/row_count": sum(file.rows for file in _row_files(ctx)),
        **_columns(ctx.feed, "crawled", ctx.state.schema.stored),
    }


def preview(ctx: FeedContext) -> Metadata:
    files, stored = _row_files(ctx), ctx.state.schema.stored
    if not (files and stored):
        return {}
    shown = dict(list(stored.items())[:PREVIEW_COLUMNS])
    rows = parquet.read(ctx.store, files[-1], shown, PREVIEW_ROWS)
    return {"preview": text.table(rows.columns, rows.iter_rows())}


def delta(ctx: FeedContext, table: DeltaTable) -> Metadata:
    return {
        "dagster/uri": table.url,
        "dagster/table_name": f"{ctx.services.project.settings.catalog.database}.{ctx.name}",
        "dagster/row_count": table.rows,
        "version": table.version,
        "files": len(table.files),
        **_columns(ctx.feed, "curated", table.columns),
    }


def warehouse(ctx: FeedContext, table: DeltaTable) -> Metadata:
    return {
        "dagster/table_name": ctx.feed.warehouse_table(ctx.name),
        "dagster/row_count": table.rows,
        **_columns(ctx.feed, "delta", table_columns(ctx, ctx.name)),
    }


def _row_files(ctx: FeedContext) -> list[DataFile]:
    return [file for file in ctx.state.curated if not file.filtered]


def _columns(feed: Feed, upstream: str, columns: Mapping[str, str]) -> Metadata:
    sources = {name: [name] for name in columns if upstream == "delta" or name not in RESERVED}
    if upstream == "crawled" and feed.settings.derive:
        from lake_assets.quality.sql.row_sql import columns_read

        derived = feed.settings.derive.items()
        sources |= {name: sorted(columns_read(sql)) for name, sql in derived if name in columns}
    key = dg.AssetKey([upstream, feed.name])
    deps = {name: [dg.TableColumnDep(key, c) for c in read] for name, read in sources.items()}
    return {
        "dagster/column_schema": _schema(feed, columns),
        "dagster/column_lineage": dg.TableColumnLineage(deps),
    }


def _schema(feed: Feed, columns: Mapping[str, str]) -> dg.TableSchema:
    tags = {name: {"masked": mask} for name, mask in feed.settings.masks.items()}
    return dg.TableSchema([dg.TableColumn(n, t, tags=tags.get(n)) for n, t in columns.items()])
