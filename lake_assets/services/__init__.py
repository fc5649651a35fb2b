"""Storage, ledger, catalog, warehouse, alerts and metrics, each local or in the cloud.

A folder's `__init__` has its interface, and `connect` picks the forms that a project names.
"""
