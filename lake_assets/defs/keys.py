"""The names that a feed has in Dagster."""

import dagster as dg

from lake_assets.config.loading import Feed

FEED_TAG = "lake/feed"
INGEST_STAGES = ("raw", "crawled", "curated")
DECISION_OPS = {"approve": "approve_delivery", "reject": "reject_delivery", "retry": "retry_feed"}


def asset_key(stage: str, feed: Feed) -> dg.AssetKey:
    return dg.AssetKey([stage, feed.name])


def job_name(feed: Feed) -> str:
    return f"load_{feed.name}"


def ingest_op_name(feed: Feed) -> str:
    return f"ingest_{feed.name}"
