import os

import pytest

from lake_assets.offline import OFFLINE_ENVIRONMENT

# Set before any library loads: no test may probe a metadata address or read real credentials.
os.environ.update(OFFLINE_ENVIRONMENT)
for inherited in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "DAGSTER_HOME", "LAKE_MASK_KEY"):
    os.environ.pop(inherited, None)


@pytest.fixture(scope="session")
def snowflake():
    """The `warehouse:` settings of a fakesnow server. Give each test a `schema` of its own."""
    from lake_assets.fake_snowflake import fake_snowflake

    with fake_snowflake() as settings:
        yield settings
