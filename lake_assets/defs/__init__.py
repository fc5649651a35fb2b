"""Dagster assets, checks, sensors and jobs: a thin layer over the pipeline."""
