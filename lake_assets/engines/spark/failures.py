"""Carries a task's failure to the driver, without the text that could quote data."""

import pickle
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import TypeVar

from polars.exceptions import PanicException

from lake_assets.errors import ConfigError, LakeError, RaisedElsewhere, ServiceError, where_raised

T = TypeVar("T")

_SHIP = (
    "Give every executor the driver's Python and packages, and name that Python in "
    "`spark.pyspark.python` under engine.config. docs/spark.md shows how."
)
_MEMORY = "Raise `spark.executor.memory` and `spark.executor.memoryOverhead`, and run again."
_SETUP_FAULTS = {
    "No module named": "An executor's Python lacks a package.",
    "PYTHON_VERSION_MISMATCH": "An executor has another version of Python.",
    "Cannot run program": "An executor could not start Python.",
}
_OUTAGES = {
    "OutOfMemoryError": f"Java ran out of memory. {_MEMORY}",
    "spark.driver.maxResultSize": "its results pass `spark.driver.maxResultSize`. Raise that.",
    "Python worker exited": f"a task's process died, perhaps for lack of memory. {_MEMORY}",
    "ExecutorLostFailure": f"executors were lost, perhaps for lack of memory. {_MEMORY}",
    "stopped SparkContext": "the master is out of reach or ended the session. Check engine.master.",
    "was shut down": "the session ended. Check that the master is up, and run again.",
}
_UNKNOWN = "its text is withheld, since it may quote data. Running again is safe."


@cache
def _release() -> str:
    return ", ".join(f"{name} {version(name)}" for name in ("lake-assets", "polars"))


@dataclass(frozen=True)
class ErrorRelay:
    """Carries a task's error to the driver inside its text, which is all that Spark passes on."""

    token: str = field(default_factory=lambda: secrets.token_hex(8))
    """Random, so that no cell in one of Spark's own errors can pass for a payload."""
    release: str = field(default_factory=_release)

    def attempt(self, work: Callable[[], T]) -> T:
        """Runs `work` on an executor, and packs any error for the driver."""
        try:
            if _release() != self.release:
                raise ConfigError(f"An executor has {_release()}, not {self.release}. {_SHIP}")
            return work()
        except (Exception, PanicException) as error:
            payload = pickle.dumps(_without_data(error)).hex()
        raise RuntimeError(f"{self.token}:{payload}")  # out here, so that it has no context

    @contextmanager
    def receiving(self) -> Iterator[None]:
        """Turns Spark's errors into ours, around any call of Spark on the driver."""
        from py4j.protocol import Py4JError
        from pyspark.errors import PySparkException

        try:
            yield
        except (Py4JError, PySparkException, ConnectionError) as error:
            text = str(error)
            if payload := re.search(rf"{self.token}:([0-9a-f]+)", text):
                raise pickle.loads(bytes.fromhex(payload[1])) from None
            raise _explained(text) from None


def _without_data(error: BaseException) -> Exception:
    if isinstance(error, LakeError):
        return error
    if isinstance(error, ImportError):
        return ConfigError(f"An executor's Python lacks {error.name}. {_SHIP}")
    if isinstance(error, OSError):
        return ServiceError(f"An executor failed: {error.strerror or where_raised(error)}.")
    return RaisedElsewhere(where_raised(error))


def _explained(text: str) -> LakeError:
    for sign, fault in _SETUP_FAULTS.items():
        if sign in text:
            return ConfigError(f"{fault} {_SHIP}")
    cause = next((cause for sign, cause in _OUTAGES.items() if sign in text), _UNKNOWN)
    return ServiceError(f"A Spark job failed: {cause}")
