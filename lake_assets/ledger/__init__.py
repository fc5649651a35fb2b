"""A feed's log of commits, the state that it adds up to, and its checkpoints and lease."""
