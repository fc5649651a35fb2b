"""Finds new files in the source, records them, and archives those that have loaded."""
