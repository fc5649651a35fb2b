import os
import warnings
from pathlib import Path

import pytest

from lake_assets.config.project import EngineSettings
from lake_assets.engines.spark.session import require_spark, session_for, stop_session
from lake_assets.errors import ConfigError


@pytest.fixture(scope="package")
def spark_home(tmp_path_factory):
    """Executors write their logs below SPARK_HOME, which would otherwise be the wheel's folder."""
    try:
        require_spark()
    except ConfigError as missing:
        if os.environ.get("CI") == "true":
            raise
        warnings.warn(f"The Spark tests are skipped: {missing}", stacklevel=1)
        pytest.skip(str(missing))
    import pyspark

    home = tmp_path_factory.mktemp("spark")
    for name in ("bin", "sbin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).with_name(name))
    (home / "RELEASE").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_HOME", str(home))
        patch.setenv("SPARK_SCALA_VERSION", "2.13")
        patch.setenv("SPARK_LOCAL_DIRS", str(home / "scratch"))
        yield home
        stop_session()


@pytest.fixture(scope="package")
def on_cluster(spark_home):
    """The `engine:` of two executor processes. Equal settings share one session."""
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    config = {
        "spark.lake.taskBytes": "40000",
        "spark.executorEnv.PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[2:4])),
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.locality.wait": "0",
        "spark.task.maxFailures": "3",
        # So that a search of the disk would find a value that was shuffled in the clear.
        "spark.shuffle.compress": "false",
        "spark.sql.classic.shuffleDependency.fileCleanup.enabled": "false",
        "spark.cleaner.referenceTracking": "false",
    }
    return {"type": "spark", "master": "local-cluster[2,1,1024]", "config": config}


@pytest.fixture
def spark(on_cluster):
    return session_for(EngineSettings(**on_cluster))
