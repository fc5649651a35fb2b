"""Project and feed files, as frozen, validated models."""
