"""What each asset shows of itself."""

from collections import Counter
from collections.abc import Mapping, Sequence

from lake_assets.config.loading import Feed
from lake_assets.engines import parquet
from lake_assets.pipeline.delta_table import DeltaTable
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.records import Delivery
from lake_assets.pipeline.tables import table_columns
from lake_assets.schema.names import RESERVED
from lake_assets.views import text
from lake_assets.views.records import Lineage, Metadata, Schema

PREVIEW_ROWS = 5
PREVIEW_COLUMNS = 30
CHANGES_SHOWN = 100


def raw_metadata(lane: Lane, arrived: Sequence[Delivery]) -> Metadata:
    return {
        "dagster/uri": lane.feed.source,
        "files": len(arrived),
        "bytes": sum(delivery.size for delivery in arrived),
    }


def crawled_metadata(lane: Lane, judged: Sequence[Delivery]) -> Metadata:
    metadata: Metadata = {"rows_in": sum(delivery.rows for delivery in judged)}
    states = Counter(delivery.state for delivery in judged)
    metadata |= {f"files_{state}": states[state] for state in ("loaded", "held", "duplicate")}
    if lane.state.crawl:
        metadata["dagster/column_schema"] = Schema(lane.state.crawl.columns, lane.settings.masks)
    first_seen = {change: d.file for d in reversed(judged) for change in d.changes}
    if first_seen:
        rows = [(file, c.change, c.column, c.old, c.new) for c, file in first_seen.items()]
        headers = ("file", "change", "column", "from", "to")
        metadata["drift"] = text.table(headers, rows[:CHANGES_SHOWN])
    return metadata


def curated_metadata(lane: Lane, judged: Sequence[Delivery]) -> Metadata:
    stored = lane.state.shape.stored
    files = [file for file in lane.state.curated if not file.filtered]
    metadata: Metadata = {
        "dagster/uri": lane.store.url(f"curated/{lane.name}"),
        "dagster/row_count": sum(file.rows for file in files),
        "rows_loaded": sum(delivery.loaded for delivery in judged),
        "rows_quarantined": sum(delivery.quarantined for delivery in judged),
        "rows_filtered": sum(delivery.filtered for delivery in judged),
        **_columns(lane.feed, "crawled", stored),
    }
    if files and stored:
        shown = dict(list(stored.items())[:PREVIEW_COLUMNS])
        rows = parquet.read(lane.store, files[-1], shown, PREVIEW_ROWS)
        metadata["preview"] = text.table(rows.columns, rows.iter_rows())
    return metadata


def delta_metadata(lane: Lane, table: DeltaTable) -> Metadata:
    return {
        "dagster/uri": table.url,
        "dagster/table_name": f"{lane.services.project.settings.catalog.database}.{lane.name}",
        "dagster/row_count": table.rows,
        "version": table.version,
        "files": len(table.files),
        **_columns(lane.feed, "curated", table.columns),
    }


def warehouse_metadata(lane: Lane, table: DeltaTable) -> Metadata:
    return {
        "dagster/table_name": lane.feed.warehouse_table(lane.name),
        "dagster/row_count": table.rows,
        **_columns(lane.feed, "delta", table_columns(lane, lane.name)),
    }


def _columns(feed: Feed, upstream: str, columns: Mapping[str, str]) -> Metadata:
    sources = {name: [name] for name in columns if upstream == "delta" or name not in RESERVED}
    if upstream == "crawled" and feed.settings.derive:
        from lake_assets.quality.row_sql import columns_read

        derived = feed.settings.derive.items()
        sources |= {name: sorted(columns_read(sql)) for name, sql in derived if name in columns}
    return {
        "dagster/column_schema": Schema(columns, feed.settings.masks),
        "dagster/column_lineage": Lineage(upstream, sources),
    }
