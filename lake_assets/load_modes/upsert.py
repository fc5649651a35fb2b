"""`load: upsert`: the table holds the highest ranked row of each key."""

from lake_assets.load_modes._base import LoadMode

MODE = LoadMode(keyed=True)
