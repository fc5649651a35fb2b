"""What formats of nested records share: the path to the rows, and their columns."""
