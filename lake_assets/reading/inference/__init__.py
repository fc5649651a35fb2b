"""Type inference: collects statistics of each column, chooses its type, and casts to it."""
