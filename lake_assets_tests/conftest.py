import os

from lake_assets.offline import OFFLINE_ENVIRONMENT

# Set before any library loads: no test may probe a metadata address or read real credentials.
os.environ.update(OFFLINE_ENVIRONMENT)
for inherited in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "DAGSTER_HOME", "LAKE_MASK_KEY"):
    os.environ.pop(inherited, None)
