"""Reads pending deliveries, and decides for each: loaded, held or duplicate."""
