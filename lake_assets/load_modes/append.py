"""`load: append`: the table holds every row."""

from lake_assets.load_modes._base import LoadMode

MODE = LoadMode(ordered=False)
