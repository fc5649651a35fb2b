"""Brings Delta and the warehouse up to the log, and checks them against it."""
