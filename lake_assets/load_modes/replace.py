"""`load: replace`: the table holds the rows of the last delivery in source order."""

from lake_assets.load_modes._base import LoadMode

MODE = LoadMode(whole_table=True, in_table=lambda loaded: loaded[-1:])
