"""The files of a new project."""

import json
import secrets
from pathlib import Path

from dotenv import dotenv_values

from lake_assets.config.feed import FeedSettings
from lake_assets.config.json_schema import editor_schema
from lake_assets.config.loading import MASK_KEY
from lake_assets.config.project import ProjectSettings
from lake_assets.errors import ConfigError

PROJECT_FILE = """\
# yaml-language-server: $schema=.lake/lake.schema.json
# Where things live. With nothing set, everything is in this folder.
# landing: s3://acme/landing
# storage: s3://acme/lake
# catalog: {type: glue, database: lake}
# ledger: {type: dynamodb, table: lake-ledger}
# alerts: [{type: sns, topic_arn: "${TOPIC}"}]
# warehouse: {type: snowflake, account: "${ACCOUNT}", user: LOADER, private_key_path: k.p8,
#             database: DW, schema: RAW}
"""
IGNORED = (".env", ".lake/", "/lake/", "/landing/")


def scaffold(root: Path) -> list[str]:
    """Writes a project's missing files, and returns their names."""
    before = set(root.glob("*"))
    try:
        for folder in ("feeds", "landing"):
            (root / folder).mkdir(parents=True, exist_ok=True)
        if not (root / "lake.yaml").exists():
            (root / "lake.yaml").write_text(PROJECT_FILE)
        _add_lines(root / ".gitignore", IGNORED)
        (root / ".env").touch(mode=0o600)
        if MASK_KEY not in dotenv_values(root / ".env"):
            advice = "# Keep a copy: hashed columns can be matched only under this same key."
            _add_lines(root / ".env", (advice, f"{MASK_KEY}={secrets.token_hex(32)}"))
        write_schemas(root)
    except OSError as error:
        raise ConfigError(f"Cannot start a project in {root}: {error.strerror}.") from None
    return sorted(path.name for path in set(root.glob("*")) - before)


def write_schemas(root: Path) -> None:
    """Writes the JSON Schemas that the first line of each YAML file points editors to."""
    (root / ".lake").mkdir(exist_ok=True)
    for name, model in (("feed", FeedSettings), ("lake", ProjectSettings)):
        schema = json.dumps(editor_schema(model), indent=1)
        (root / ".lake" / f"{name}.schema.json").write_text(schema)


def _add_lines(path: Path, lines: tuple[str, ...]) -> None:
    present = path.read_text().splitlines() if path.exists() else []
    if missing := [line for line in lines if line not in present]:
        path.write_text("\n".join([*present, *missing, ""]))
