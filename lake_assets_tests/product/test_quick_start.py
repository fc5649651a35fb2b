"""The quick start's commands and the manual's feed files, as they stand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lake_assets.config.loading import Project

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_quick_start_runs(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    run = subprocess.run(
        ["sh", "-ec", "".join(blocks("docs/quick-start.md", "sh"))],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "--rename regions=region" in run.stdout and "exit code 1" in run.stdout
    assert "a@example.com" not in run.stdout
    assert run.stdout.split()[-2:] == ["orders", "3"]


@pytest.mark.parametrize("page", ["README.md", "docs/cdc.md", "docs/drift.md", "docs/privacy.md"])
def test_the_feed_files_on_a_page_are_valid(box, page):
    texts = blocks(page, "yaml")
    assert texts
    for text in texts:
        box.feed("f", text)
        assert Project(box.root).feed("f").settings.model_fields_set


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(
            r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()
        ):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
                assert anchor in slugs, (page.name, target, anchor)
