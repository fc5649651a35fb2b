"""The names that a feed has in Dagster."""

from lake_assets.pipeline.steps import Step

FEED_TAG = "lake/feed"
ASSETS_BY_STEP: dict[Step, tuple[str, ...]] = {
    "ingest": ("raw", "crawled", "curated"),
    "delta": ("delta",),
    "warehouse": ("warehouse",),
}
"""The assets that each step makes. An asset's key is its stage, then its feed."""


def job_name(feed: str) -> str:
    return f"load_{feed}"


def op_name(step: Step, feed: str) -> str:
    return f"{step}_{feed}"
