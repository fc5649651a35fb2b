"""The error by which one rule fails, and not the run."""


class Unmeasurable(Exception):
    """A rule cannot be evaluated, and so fails alone. The text never quotes data."""
