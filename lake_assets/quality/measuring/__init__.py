"""What rule types are written with. Start at `context.RuleContext`."""
