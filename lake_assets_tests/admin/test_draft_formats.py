"""`lake add` drafts the settings that a sample needs, or says what it must be told."""

import io
import json
import shlex
import zipfile

import pytest


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return data.getvalue()


ROWS = [{"id": 1, "qty": 5}, {"id": 2, "qty": 6}]
CSV = "id,qty\n1,5\n2,6\n"
DRAFTED = {
    "a.json": json.dumps({"page": 1, "data": {"items": ROWS}}),
    "a.xml": "<all><row><id>1</id><qty>5</qty></row><row><id>2</id><qty>6</qty></row></all>",
    "a.psv": CSV.replace(",", "|@|"),
    "a.txt": CSV.replace(",", " "),
    "a.zip": zipped(a=CSV),
    "money.csv": "id,qty\n1,£5\n2,£6\n",
    "a.dat": "ID      QTY  NOTE      \n1         5  a b       \n2         6  c         \n",
}


def add(box, name, content, *options, code=0):
    return box.lake("add", "f", str(box.drop(f"f/{name}", content)), *options, code=code)


@pytest.mark.parametrize("name", DRAFTED)
def test_the_draft_loads_its_sample(box, name):
    add(box, name, DRAFTED[name])
    box.lake("run")
    assert box.rows("f", "id", "qty") == [(1, 5), (2, 6)]


def test_guessed_positions_are_said_to_be_a_guess_and_given_ones_are_kept(box):
    text = "0001ANN     00500\n0002BOB     00650\n0003CY      00700\n"
    assert "is a guess" in add(box, "a.dat", text).output
    (box.root / "feeds/f.yaml").unlink()
    given = ["source.format=fixed", "columns.id.at=1-4", "columns.who.at=5-12"]
    given += ["columns.amount={at: 13-17, scale: 2, type: 'decimal(9,2)'}"]
    assert "guess" not in add(box, "a.dat", text, *(f"--set={each}" for each in given)).output
    box.lake("run")
    assert box.delta("f")["amount"].sum() == 18.5


def test_a_choice_is_asked_for_as_an_option_that_works_in_check_too(box):
    content = zipped(claims=CSV, people="name\nx\n")
    said = add(box, "a.zip", content, code=1).stderr
    option = next(
        shlex.split(part) for part in said.split("`") if "claims" in part and "--" in part
    )
    rules = ["--rules", 'Rules = [ Sum "qty" = 11 ]']
    box.lake("check", str(box.root / "landing/f/a.zip"), *rules, *option)
    add(box, "a.zip", content, *option)
    box.lake("run")
    assert box.rows("f", "id") == [(1,), (2,)]


def test_one_column_of_timestamps_is_not_split_at_its_space(box):
    add(box, "a.csv", "seen at\n2024-01-31 10:00:00\n2024-02-01 11:30:00\n")
    box.lake("run")
    assert box.delta("f")["seen_at"].dt.hour().to_list() == [10, 11]


@pytest.mark.parametrize(
    "setting", ["source.reader=h.py:f", "source.archive=x", "load=cdc", "source"]
)
def test_only_reading_settings_can_be_set(box, setting):
    add(box, "a.csv", CSV, "--set", setting, code=2)
