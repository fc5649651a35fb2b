"""The story that `lake demo` tells, through the real commands."""

import shlex
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from lake_assets.cli import main
from lake_assets.cli.session import Session
from lake_assets.config.loading import Project
from lake_assets.config.scaffold import scaffold
from lake_assets.defs.keys import job_name
from lake_assets.defs.launch import run_job
from lake_assets.errors import ServiceError
from lake_assets.services.connect import Services

FEEDS = {
    "sales": "description: Daily sales by region\nowners: [team:sales]\n",
    "customers": """\
description: Customers, who must be reachable
mask: {telephone: redact, email: redact}
rules: |
  Rules = [
    IsPrimaryKey "customer_id",
    CustomSql "select count(*) from primary where telephone is null and email is null" = 0
  ]
""",
    "policies": """\
description: Insurance policies, newest row a policy
load: upsert
key: [policy_id]
order_by: updated_at
""",
    "invoices": """\
description: Invoices, with personal data masked
columns:
  amount: decimal(12,2)
mask: {ssn: redact, phone: redact}
rules: |
  Rules = [ IsComplete "invoice_id", ColumnValues "amount" > 0 ]
on_failure: quarantine
""",
}


class Scene(NamedTuple):
    """One part of the demo: files that arrive, and what is then run."""

    title: str
    files: Mapping[str, str]
    commands: tuple[str, ...]
    jobs: tuple[str, ...] = ()
    """Feeds whose Dagster job runs before the commands."""


SCENES = (
    Scene(
        "Good files load, and personal data is masked",
        {
            "sales/2024-01-01.csv": "Order ID,Region,Rep,Amount\n"
            "1,north,R-7,120.50\n2,south,R-9,80\n",
            "policies/1_all.csv": "policy_id,status,updated_at\n"
            "P1,active,2024-01-01\nP2,active,2024-01-01\n",
            "invoices/january.csv": "invoice_id,ssn,phone,amount\n"
            "1,900-11-2222,555-010-1111,99.90\n"
            "2,900-33-4444,555-010-2222,-5.00\n3,900-55-6666,555-010-3333,12.00\n",
        },
        ("run", "query --warehouse 'select invoice_id, ssn, phone, amount from invoices'"),
        jobs=("sales", "policies"),
    ),
    Scene(
        "One invoice broke a rule, and is kept with its reason", {}, ("show invoices january.csv",)
    ),
    Scene(
        "A file drifts, another fails a rule, and their neighbours load",
        {
            "sales/2024-01-02.csv": "Order ID,Region,Amount,Channel\n"
            "3,01,42.00,web\n4,03,7.25,shop\n",
            "customers/a.csv": "customer_id,telephone,email\n1,555-010-4444,\n2,,c2@example.com\n",
            "customers/b.csv": "customer_id,telephone,email\n3,555-010-5555,\n4,,\n",
            "policies/2_updates.csv": "policy_id,status,updated_at\n"
            "P2,lapsed,2024-02-01\nP3,active,2024-02-01\n",
        },
        (
            "run sales customers policies",
            "query 'select policy_id, status from policies order by 1'",
        ),
    ),
    Scene(
        "A person accepts the new layout",
        {},
        (
            "approve sales 2024-01-02.csv --yes --reason 'agreed with the sender'",
            "query 'select order_id, region, rep, channel from sales order by 1'",
        ),
    ),
)


def tour(session: Session, root: Path) -> None:
    start_project(root)
    play_scenes(session, root)
    session.say(
        f"\ncustomers/b.csv is still held. Look around:\n  cd {root}\n  lake status\n  lake dev"
    )


def start_project(root: Path) -> None:
    scaffold(root)
    for name, text in FEEDS.items():
        (root / "feeds" / f"{name}.yaml").write_text(text)


def play_scenes(session: Session, root: Path) -> None:
    project = Project(root)
    landing = Services(project).store(project.settings.landing)
    for number, scene in enumerate(SCENES, 1):
        session.say(f"\n{number}. {scene.title}", "cyan", bold=True)
        for name, text in scene.files.items():
            landing.write(name, text.encode())
        for feed in scene.jobs:
            if not run_job(project, feed):
                raise ServiceError(f"The Dagster job {job_name(feed)} failed.")
            session.say(f"The Dagster job {job_name(feed)} has loaded {feed}.")
        play(session, root, scene.commands)


def play(session: Session, root: Path, commands: tuple[str, ...]) -> None:
    for command in commands:
        session.say(f"\n$ lake {command}", bold=True)
        code: object = 0
        with redirect_stdout(sys.stderr if session.json else sys.stdout):
            try:
                main(["--project", str(root), *shlex.split(command)], "lake")
            except SystemExit as end:
                code = end.code
        if code not in (0, 1):  # a held file is part of the story
            raise SystemExit(code)
