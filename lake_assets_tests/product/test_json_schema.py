"""What an editor accepts, beside what the product does."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from lake_assets.cli.demo.local import FEEDS
from lake_assets.config.feed import FeedSettings
from lake_assets.config.json_schema import editor_schema
from lake_assets.config.project import ProjectSettings
from lake_assets.config.yaml_file import YamlFile
from lake_assets.errors import ConfigError

EXAMPLES = Path(__file__).parents[2] / "examples"
ENVIRONMENT = {"LIMIT": "0.1", "POLICY": "hold", "BANK_URL": "sftp://user@127.0.0.1/out"}
VALID_FEEDS = [
    "",
    "# only a comment",
    "columns: {amount: bigint, note: , id: {from: Order No, required: no}}",
    "columns: {id: {type: string, from: [a, 2024], required: 'False'}}",
    "{load: upsert, key: id, order_by: at, history: true, partition_by: [a, b]}",
    "drift: hold",
    "drift: ignore",
    "drift: {added: ignore, dropped: }",
    "{owners: 'team:a', description: 2024, rules: , source: }",
    "source: {null_values: [0, -999, NA, false], sheet: 2024, skip_rows: '2', pattern: '*.csv'}",
    "source: {trailer: {match: ^TRL, columns: tag}, header: 1}",
    "{quarantine_limit: '${LIMIT}', on_failure: '${POLICY}', derive: {one: 1}}",
    "engine: local",
    "engine: {type: spark, master: local, config: {spark.executor.cores: 2}}",
    *FEEDS.values(),
    *(path.read_text() for path in sorted(EXAMPLES.glob("*/feeds/*.yaml"))),
]
VALID_PROJECTS = [
    "",
    "warehouse: none",
    "{catalog: glue, metrics: cloudwatch, ledger: sqlite, engine: local}",
    "alerts: [file, {type: sns, topic_arn: '${POLICY}', events: held, owners: 'team:a'}]",
    "watch: [{table: crm.contacts, keep: 3}]",
    "warehouse: {type: snowflake, account: 1, user: u, password: 1234, database: d, schema: s,"
    " connection: {port: 443}}",
]
WRONG_FEEDS = [
    "colums: {}",
    "source: {patern: x}",
    "columns: {a: {typ: int}}",
    "drift: {add: hold}",
    "drift: sometimes",
    "mask: {ssn: scramble}",
    "history: maybe",
    "quarantine_limit: 2",
    "warehouse: none",
    "engine: {type: local, masterr: x}",
]
WRONG_PROJECTS = ["storge: x", "warehouse: oracle", "alerts: [{type: file, event: held}]"]
VALIDATORS = {m: Draft202012Validator(editor_schema(m)) for m in (FeedSettings, ProjectSettings)}


@pytest.mark.parametrize(
    ("model", "texts", "valid"),
    [
        (FeedSettings, VALID_FEEDS, True),
        (FeedSettings, WRONG_FEEDS, False),
        (ProjectSettings, VALID_PROJECTS, True),
        (ProjectSettings, WRONG_PROJECTS, False),
    ],
)
def test_the_schema_agrees_with_the_models(tmp_path, model, texts, valid):
    for text in texts:
        (file := tmp_path / "f.yaml").write_text(text)
        try:
            YamlFile(file, "f.yaml", ENVIRONMENT).validate(model)
            accepted = True
        except ConfigError:
            accepted = False
        assert (accepted, VALIDATORS[model].is_valid(yaml.safe_load(text))) == (valid, valid), text


def test_a_drafted_feed_points_at_a_schema_that_accepts_it(box):
    (sample := box.root / "sample.csv").write_text("id,amount,email\n1,2.50,a@example.com\n")
    box.lake("add", "orders", str(sample))
    text = (box.root / "feeds" / "orders.yaml").read_text()
    named = box.root / "feeds" / text.splitlines()[0].partition("$schema=")[2]
    schema = json.loads(named.read_text())
    Draft202012Validator.check_schema(schema)
    Draft202012Validator(schema).validate(yaml.safe_load(text))
