"""The steps, as plain functions. Each asks the ledger what waits for it, and does that."""
