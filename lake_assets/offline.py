"""The environment that keeps demos and tests on this machine."""

import os

OFFLINE_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    # A closed port, until whoever starts a stand-in names its own.
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
}
