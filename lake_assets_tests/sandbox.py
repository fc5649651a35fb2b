"""A project in a temporary folder, driven as a user would drive it."""

import itertools
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import polars as pl
import yaml
from click.testing import CliRunner

from lake_assets.cli import main
from lake_assets.config.loading import Project
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.review.decisions import commit_decision
from lake_assets.pipeline.run import run_feed
from lake_assets.pipeline.steps import run_step
from lake_assets.services.connect import Services

_ticks = itertools.count()


def step(ctx, name):
    """One step of a run, which raises its failure."""
    if failure := run_step(ctx, name).failure:
        raise failure


class Sandbox:
    def __init__(self, root, **settings):
        self.root = Path(root)
        (self.root / "feeds").mkdir(parents=True, exist_ok=True)
        (self.root / ".env").write_text("LAKE_MASK_KEY=a-key-for-tests-only\n")
        self.configure(**settings)

    def configure(self, **settings):
        (self.root / "lake.yaml").write_text(yaml.safe_dump(settings))

    def feed(self, name, text=""):
        (self.root / "feeds" / f"{name}.yaml").write_text(textwrap.dedent(text))

    def drop(self, name, content):
        """Puts `feed/file` in the landing area, later than every file before it."""
        data = content.encode() if isinstance(content, str) else content
        landing = self.services().store(Project(self.root).settings.landing)
        landing.write(name, data)
        if path := landing.local_path(name):
            moment = time.time_ns() + next(_ticks)
            os.utime(path, ns=(moment, moment))
        return path

    def services(self):
        return Services(Project(self.root))

    def context(self, name):
        services = self.services()
        return FeedContext(services.project.feed(name), services)

    def lake(self, *arguments, code=0, input=None):
        """The `lake` command, in this process."""
        result = CliRunner().invoke(
            main, ["--project", str(self.root), *arguments], input=input, catch_exceptions=False
        )
        assert code is None or result.exit_code == code, result.output
        return result

    def json(self, *arguments, code=0):
        return json.loads(self.lake(*arguments, "--json", code=code).stdout)

    def process(self, *arguments, script=None, **options):
        """The `lake` command, or a script that starts it, as a process of its own."""
        program = ("-c", script) if script else ("-m", "lake_assets")
        command = [sys.executable, *program, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.root, **pipes | options)

    def catch_up(self, name):
        """One feed's part of `lake run`. It raises a failure, and gives the deliveries by name."""
        ctx = self.context(name)
        for error in run_feed(ctx)[1]:
            if error.exit_code > 1:
                raise error
        return {delivery.file: delivery for delivery in ctx.state.deliveries.values()}

    def decide(self, name, propose, *arguments):
        ctx = self.context(name)
        commit_decision(ctx, propose(ctx, *arguments), "tester", None)
        return self.catch_up(name)

    def states(self, name):
        deliveries = self.json("status", name)["feeds"][name]["deliveries"]
        return [(delivery["file"], delivery["state"]) for delivery in deliveries]

    def delta(self, table):
        store = self.services().storage
        options = store.delta_options() or None
        return pl.read_delta(store.url(f"delta/{table}"), storage_options=options)

    def rows(self, table, *columns):
        """Sorted rows of the Delta table, which the warehouse must equal."""
        rows = sorted(self.delta(table).select(columns).rows(), key=repr)
        if warehouse := self.services().warehouse:
            _, same = warehouse.query(f"select {', '.join(columns)} from {table}")
            assert sorted(same, key=repr) == rows
        return rows

    def alerts(self, event=None):
        path = self.root / "lake" / "alerts.jsonl"
        alerts = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
        return [alert for alert in alerts if event in (None, alert["event"])]

    def files_holding(self, *values):
        """Outside the landing folder; Parquet files are searched decoded, too."""
        found = []
        for path in self.root.rglob("*"):
            if path.is_file() and not path.is_relative_to(self.root / "landing"):
                data = path.read_bytes()
                if data.startswith(b"PAR1"):
                    data += repr(pl.read_parquet(data).to_dicts()).encode()
                if any(value.encode() in data for value in values):
                    found.append(str(path.relative_to(self.root)))
        return found
