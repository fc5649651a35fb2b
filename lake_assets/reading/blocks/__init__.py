"""Turns the chunks of small and large inputs into typed blocks, and runs the caller's work."""
