"""Names, types and drift: pure functions over columns."""
