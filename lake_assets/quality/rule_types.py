"""Every rule type, by name."""

import importlib
import pkgutil

from lake_assets.quality import rules
from lake_assets.quality.registry import DECLARED

for module in pkgutil.iter_modules(rules.__path__):
    importlib.import_module(f"{rules.__name__}.{module.name}")

RULE_TYPES = DECLARED
