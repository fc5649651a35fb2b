"""What the pipeline stands on: one small interface each, in a local and a cloud form."""
