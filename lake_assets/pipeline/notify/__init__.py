"""Tells others what the log holds: alerts, the catalog and metrics."""
