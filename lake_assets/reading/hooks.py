"""The user's own functions, which a feed file names as `hooks.py:function`."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from types import ModuleType
from typing import Any

from lake_assets.errors import ConfigError, ServiceError, Unreadable
from lake_assets.escaping import one_line


@dataclass(frozen=True)
class Hook:
    """A function with the text of its file, so that it runs wherever the hook is sent."""

    file: str
    """As the feed file names it."""
    function: str
    text: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self.file}:{self.function}"

    @property
    def version(self) -> str:
        """Changes with the file's code, but not with its comments or layout."""
        code = ast.unparse(ast.parse(self.text))
        return f"{self} ({hashlib.sha256(code.encode()).hexdigest()[:8]})"

    def load(self) -> Callable[..., Any]:
        function = getattr(_module(self.file, self.text), self.function, None)
        if not callable(function):
            raise ConfigError(f"{self.file} has no function {self.function}.")
        return function

    @contextmanager
    def running(self, file_name: str) -> Iterator[None]:
        """Reports a hook's error by its type and line alone, since its text may quote a row."""
        from polars.exceptions import PanicException

        try:
            yield
        except (ConfigError, ServiceError, Unreadable, MemoryError):
            raise
        except (Exception, PanicException, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f" at line {frame.lineno}" for frame in frames if frame.filename == self.file]
            raise ConfigError(
                f"{self} raised {type(error).__name__}{''.join(lines[-1:])} on "
                f"{one_line(file_name)}. Its text is withheld, since it may quote data. Mend the "
                "hook and run again, or reject the file."
            ) from None


@cache
def _module(file: str, text: str) -> ModuleType:
    module = ModuleType(f"lake_hooks_{hashlib.sha256(text.encode()).hexdigest()[:16]}")
    sys.modules[module.__name__] = module  # dataclasses look their module up
    exec(compile(text, file, "exec"), vars(module))
    return module
