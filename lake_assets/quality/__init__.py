"""DQDL: text to rules, rules to a plan, measures to verdicts."""
