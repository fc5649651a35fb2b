"""What Dagster shows of a feed and of its steps, as plain data that needs no Dagster."""
