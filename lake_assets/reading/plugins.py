"""Finds the modules of a registry, and lets them put off their slow imports."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any


def declared_in(package: str, name: str) -> list[Any]:
    """Returns the value of `name` in each module of a package that does not start with `_`."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__)
    public = (module.name for module in modules if not module.name.startswith("_"))
    return [getattr(importlib.import_module(f"{package}.{module}"), name) for module in public]


def lazy(path: str) -> Callable[..., Any]:
    """Returns the function at `package.module:name`, whose module is imported when it is called."""
    resolve = cache(pkgutil.resolve_name)
    return lambda *arguments: resolve(path)(*arguments)
