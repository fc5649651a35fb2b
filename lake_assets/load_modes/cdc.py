"""`load: cdc`: as `upsert`, but a key whose highest ranked row is a delete has no row."""

from lake_assets.load_modes._base import LoadMode

MODE = LoadMode(keyed=True, has_operations=True)
