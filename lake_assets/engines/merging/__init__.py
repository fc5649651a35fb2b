"""Applies new rows to a keyed table. Start at `merge.Merge`."""
