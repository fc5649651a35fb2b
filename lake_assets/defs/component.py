"""A project as a Dagster Component."""

import dagster as dg
from pydantic import Field

from lake_assets.defs.build import build_definitions


class LakeComponent(dg.Component, dg.Model, dg.Resolvable):
    """The assets, checks, sensors and jobs of a Lake Assets project."""

    project_dir: str = Field(
        ".", description="The folder that holds `feeds/`, from the root of the `dg` project."
    )
    env: str | None = Field(None, description="Reads `lake.<env>.yaml` in place of `lake.yaml`.")
    resources: list[str] = Field(
        [],
        description="Which of `s3`, `snowflake`, `pyspark`, `glue` and `sns` to take from the "
        "resources that the `dg` project binds.",
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_definitions(
            context.project_root / self.project_dir, self.env or None, self.resources
        )
