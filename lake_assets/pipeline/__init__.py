"""The stages of a run, a folder each. Every one asks the ledger what waits for it."""
