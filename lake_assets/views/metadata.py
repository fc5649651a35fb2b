"""What each asset shows of itself."""

from collections import Counter
from collections.abc import Mapping, Sequence

from lake_assets.config.loading import Feed
from lake_assets.engines import parquet
from lake_assets.ledger.entries import Delivery
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.publish.delta_table import DeltaTable
from lake_assets.pipeline.publish.tables import table_columns
from lake_assets.schema.names import RESERVED
from lake_assets.views import text
from lake_assets.views.records import Lineage, Metadata, Schema

PREVIEW_ROWS = 5
PREVIEW_COLUMNS = 30
CHANGES_SHOWN = 100


def raw_metadata(ctx: FeedContext, arrived: Sequence[Delivery]) -> Metadata:
    return {
        "dagster/uri": ctx.feed.source,
        "files": len(arrived),
        "bytes": sum(delivery.size for delivery in arrived),
    }


def crawled_metadata(ctx: FeedContext, judged: Sequence[Delivery]) -> Metadata:
    metadata: Metadata = {"rows_in": sum(delivery.rows for delivery in judged)}
    states = Counter(delivery.state for delivery in judged)
    metadata |= {f"files_{state}": states[state] for state in ("loaded", "held", "duplicate")}
    if ctx.state.crawl:
        metadata["dagster/column_schema"] = Schema(ctx.state.crawl.columns, ctx.settings.masks)
    first_seen = {change: d.file for d in reversed(judged) for change in d.changes}
    if first_seen:
        rows = [(file, c.change, c.column, c.old, c.new) for c, file in first_seen.items()]
        headers = ("file", "change", "column", "from", "to")
        metadata["drift"] = text.table(headers, rows[:CHANGES_SHOWN])
    return metadata


def curated_metadata(ctx: FeedContext, judged: Sequence[Delivery]) -> Metadata:
    stored = ctx.state.schema.stored
    files = [file for file in ctx.state.curated if not file.filtered]
    metadata: Metadata = {
        "dagster/uri": ctx.store.url(f"curated/{ctx.name}"),
        "dagster/row_count": sum(file.rows for file in files),
        "rows_loaded": sum(delivery.loaded for delivery in judged),
        "rows_quarantined": sum(delivery.quarantined for delivery in judged),
        "rows_filtered": sum(delivery.filtered for delivery in judged),
        **_columns(ctx.feed, "crawled", stored),
    }
    if files and stored:
        shown = dict(list(stored.items())[:PREVIEW_COLUMNS])
        rows = parquet.read(ctx.store, files[-1], shown, PREVIEW_ROWS)
        metadata["preview"] = text.table(rows.columns, rows.iter_rows())
    return metadata


def delta_metadata(ctx: FeedContext, table: DeltaTable) -> Metadata:
    return {
        "dagster/uri": table.url,
        "dagster/table_name": f"{ctx.services.project.settings.catalog.database}.{ctx.name}",
        "dagster/row_count": table.rows,
        "version": table.version,
        "files": len(table.files),
        **_columns(ctx.feed, "curated", table.columns),
    }


def warehouse_metadata(ctx: FeedContext, table: DeltaTable) -> Metadata:
    return {
        "dagster/table_name": ctx.feed.warehouse_table(ctx.name),
        "dagster/row_count": table.rows,
        **_columns(ctx.feed, "delta", table_columns(ctx, ctx.name)),
    }


def _columns(feed: Feed, upstream: str, columns: Mapping[str, str]) -> Metadata:
    sources = {name: [name] for name in columns if upstream == "delta" or name not in RESERVED}
    if upstream == "crawled" and feed.settings.derive:
        from lake_assets.quality.sql.row_sql import columns_read

        derived = feed.settings.derive.items()
        sources |= {name: sorted(columns_read(sql)) for name, sql in derived if name in columns}
    return {
        "dagster/column_schema": Schema(columns, feed.settings.masks),
        "dagster/column_lineage": Lineage(upstream, sources),
    }
