"""The work on one block of rows: `processor` before the verdict, `finalize` after it."""
