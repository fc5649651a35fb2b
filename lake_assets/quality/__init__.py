"""DQDL, the rule language: `parsing` reads a ruleset and `evaluation` runs it on a table.

`rules` has the rule types. They are written with `measuring`, and `sql` runs Spark SQL locally.
"""
