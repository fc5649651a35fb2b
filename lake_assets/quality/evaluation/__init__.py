"""Runs a ruleset on a table, and gives each rule's result. Start at `plan.Plan`."""
