"""The engine for a cluster: Spark runs the shared code on each share of the data."""
