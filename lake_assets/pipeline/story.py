"""One delivery's whole story."""

from typing import Any

import polars as pl
from msgspec.structs import asdict

from lake_assets.engines import parquet
from lake_assets.engines.settle import NO_ROWS, Settle
from lake_assets.pipeline.batch import Batch
from lake_assets.pipeline.failures import without_data_in_errors
from lake_assets.pipeline.lane import Lane
from lake_assets.pipeline.placing import place_files
from lake_assets.pipeline.records import Delivery, Entry
from lake_assets.pipeline.staging import quarantined_rows
from lake_assets.pipeline.status import delivery_status
from lake_assets.schema.names import DELIVERY, LINE, REASONS, ROW

_WHERE_AND_WHY = {DELIVERY: "bigint", ROW: "bigint", LINE: "bigint", REASONS: "array<string>"}


def story_of(lane: Lane, delivery: Delivery, most_rows: int) -> dict[str, Any]:
    results = lane.log.results_of([delivery])[delivery.id]
    related = lane.state.deliveries.get(delivery.related)
    with without_data_in_errors(lane):
        rows = _failing_rows(lane, delivery)
    return delivery_status(lane.feed, lane.state, delivery) | {
        "sha256": delivery.sha256,
        "size": delivery.size,
        "loaded_at": delivery.loaded_at or None,
        "related": related and {"id": related.id, "file": related.file},
        "rules": results,
        "decisions": [asdict(decision) for decision in delivery.decisions],
        "failing_row_count": rows.height,
        "failing_rows": rows.sort(ROW).head(most_rows).drop(DELIVERY).to_dicts(),
    }


def _failing_rows(lane: Lane, delivery: Delivery) -> pl.DataFrame:
    if delivery.state == "loaded" and delivery.quarantined:
        place_files(lane)
        return quarantined_rows(
            lane, frozenset({delivery.id}), _WHERE_AND_WHY | lane.state.shape.stored
        )
    if delivery.state in ("held", "rejected") and any(
        r.kind == "quality" for r in delivery.reasons
    ):
        return _found_again(lane, delivery)
    return parquet.read_all(lane.store, [], _WHERE_AND_WHY)


def _found_again(lane: Lane, delivery: Delivery) -> pl.DataFrame:
    """Nothing of a held delivery is stored, so its original is read once more."""
    state, pending = lane.state.copy(), delivery.but(state="pending")
    state.apply(Entry(deliveries=[pending]))
    with lane.scratch():
        batch = Batch(lane, state, [pending])
        batch.read()
        if not (findings := batch.exam.findings.get(delivery.id)):
            return parquet.read_all(lane.store, [], _WHERE_AND_WHY)
        refused = NO_ROWS
        if evaluation := batch.evaluate(pending, findings):
            failed = [r for r in evaluation.results if not r.passed and r.row_level]
            rows = evaluation.failing_rows(failed)
            refused = rows.with_columns(pl.lit(delivery.id, pl.Int64).alias(DELIVERY))
        settle = Settle(lane.staging_writer(), {}, frozenset({delivery.id}), refused, NO_ROWS)
        files = [bad for _, bad, _ in lane.engine.map(settle, batch.exam.parts) if bad]
        # In a feed that masks, a column that nobody has agreed to may be personal.
        known = {*state.shape.stored, *lane.settings.columns, *lane.settings.mask}
        guarded = lane.settings.masks and state.shape.agreed
        shown = {n: kind for n, kind in findings.types.items() if n in known or not guarded}
        return parquet.read_all(lane.store, files, _WHERE_AND_WHY | shown)
