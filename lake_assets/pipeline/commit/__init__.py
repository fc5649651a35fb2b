"""Turns verdicts into an entry and its curated and quarantined files."""
