"""Reading fixed-width text."""
