"""Parses DQDL text to a `Ruleset`. Start at `parser.parse_ruleset`."""
