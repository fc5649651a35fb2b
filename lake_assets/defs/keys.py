"""The names that a feed has in Dagster."""

FEED_TAG = "lake/feed"


def job_name(feed: str) -> str:
    return f"load_{feed}"


def op_name(step: str, feed: str) -> str:
    return f"{step}_{feed}"
