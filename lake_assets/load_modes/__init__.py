"""The values of a feed's `load`. Each module here declares one, as its `MODE`."""

import importlib
import pkgutil

from lake_assets.load_modes._base import LoadMode

LOAD_MODES: dict[str, LoadMode] = {
    module.name: importlib.import_module(f"{__name__}.{module.name}").MODE
    for module in pkgutil.iter_modules(__path__)
    if not module.name.startswith("_")
}
