"""Divides large inputs into splits, which Spark's tasks read in parallel."""
