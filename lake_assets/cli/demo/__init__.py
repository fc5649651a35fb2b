"""The walk-through of `lake demo`."""
