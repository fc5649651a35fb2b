"""Each example's README, command by command."""

import shutil
from pathlib import Path

import pytest
import yaml

from lake_assets_tests.product.transcripts import follow_transcript

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", sorted(path.parent.name for path in EXAMPLES.glob("*/README.md")))
def test_an_example_does_what_its_readme_shows(name, tmp_path, monkeypatch, request, unique_name):
    left_by_a_reader = shutil.ignore_patterns("lake", ".lake", ".env", "2024-02_resent.csv")
    monkeypatch.chdir(shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=left_by_a_reader))
    if (file := Path("lake.snowflake.yaml")).exists():
        settings = yaml.safe_load(file.read_text())["warehouse"]
        del settings["private_key_path"]
        settings |= request.getfixturevalue("snowflake") | {"schema": unique_name}
        file.write_text(yaml.safe_dump({"warehouse": settings}))
    follow_transcript(Path("README.md").read_text().split("```console")[1].split("```")[0])
