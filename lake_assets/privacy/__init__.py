"""Masks and detectors for personal data: pure functions over Polars blocks."""
