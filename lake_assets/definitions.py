"""The code location that `workspace.yaml` and `lake dev` load."""

import os

import dagster as dg

from lake_assets.defs.build import build_definitions


@dg.definitions
def defs() -> dg.Definitions:
    own = build_definitions(os.environ.get("LAKE_PROJECT", "."), os.environ.get("LAKE_ENV") or None)
    # For the Materialize button: a process for each step would only repeat the imports.
    return dg.Definitions.merge(own, dg.Definitions(executor=dg.in_process_executor))
