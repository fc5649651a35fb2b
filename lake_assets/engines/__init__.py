"""The work on rows. `engine` is the interface, which `local` and `spark` implement.

Both run the same code: `blocks` to check and stage rows, and `merging` to apply keyed changes.
"""
