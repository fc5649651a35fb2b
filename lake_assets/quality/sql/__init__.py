"""Spark SQL: checked, translated and run in a DuckDB that can reach nothing else."""
