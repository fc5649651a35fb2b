"""The engine that a feed's settings name."""

from lake_assets.config.project import EngineSettings
from lake_assets.engines.engine import Engine
from lake_assets.engines.local import LocalEngine
from lake_assets.services.connect import Services


def open_engine(settings: EngineSettings, services: Services) -> Engine:
    if settings.type == "local":
        return LocalEngine()
    from lake_assets.engines.spark.engine import SparkEngine

    return SparkEngine(settings, services.connectors.spark)
