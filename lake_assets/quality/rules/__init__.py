"""The rule types, each declared beside the function that measures it."""
