import json
import re
import shlex
from datetime import UTC, datetime
from decimal import Decimal

import polars as pl
import pytest

from lake_assets.errors import ConfigError
from lake_assets.pipeline.review import approvals


def second_delivery(box, feed, first, second):
    box.feed("f", feed)
    box.drop("f/1.csv", first)
    box.drop("f/2.csv", second)
    return box.catch_up("f")["2.csv"]


@pytest.mark.parametrize(
    ("feed", "second", "state"),
    [
        ("", "id,v,w\n2,b,x\n", "loaded"),
        ("", "id\n2\n", "held"),
        ("", "id,v\nx,b\n", "held"),
        ("drift: hold", "id,v,w\n2,b,x\n", "held"),
        ("drift: evolve", "id\nx\n", "loaded"),
        ("mask: {v: redact}", "id,v,w\n2,b,x\n", "held"),
        ("mask: {v: redact}\ndrift: {added: evolve}", "id,v,w\n2,b,x\n", "loaded"),
        ("columns: {v: {required: false}}", "id\n2\n", "loaded"),
        ("columns: {v: {from: [Value Text]}}", "id,ValueText\n2,b\n", "loaded"),
        ("drift: hold", "V,ID\nb,2\n", "loaded"),
        ("drift: hold", "id,v\n,b\n", "loaded"),
        ("drift: hold", "id,v\n2,01\n", "loaded"),
    ],
)
def test_policies(box, feed, second, state):
    assert second_delivery(box, feed, "id,v\n1,a\n", second).state == state
    assert box.delta("f").height == (2 if state == "loaded" else 1)


def test_an_ignored_column_is_reported_and_not_stored(box):
    second_delivery(box, "drift: {added: ignore}", "id\n1\n", "id,ssn\n2,219-09-9999\n")
    assert box.rows("f", "id") == [(1,), (2,)]
    assert "ssn" not in box.delta("f").columns and box.files_holding("219-09-9999") == []
    assert "column ssn was added" in box.alerts("drift")[0]["message"]


def test_an_evolved_column_stays_optional_and_alerts_once(any_box):
    any_box.feed("f")
    for number, text in enumerate(["id\n1\n", "id,w\n2,x\n", "id\n3\n", "id,w\n4,y\n"]):
        any_box.drop(f"f/{number}.csv", text)
        any_box.catch_up("f")
    assert any_box.rows("f", "id", "w") == [(1, None), (2, "x"), (3, None), (4, "y")]
    assert len(any_box.alerts()) == 1
    assert len(any_box.json("schema", "history", "f")["versions"]) == 2


def test_whole_numbers_in_a_fractional_column_and_fifty_files_make_one_version(box):
    box.feed("f", "drift: hold")
    for number in range(50):
        box.drop(f"f/{number}.csv", f"zip,price\n0{number},{number or 0.5}\n")
    assert {(d.state, d.changes) for d in box.catch_up("f").values()} == {("loaded", ())}
    assert len(box.json("schema", "history", "f")["versions"]) == 1


@pytest.mark.parametrize("feed", ["", "load: upsert\nkey: id"])
@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("1", "2.5", [1.0, 2.5]),
        ("1", "n/a yet", ["1", "n/a yet"]),
        ("9007199254740993", "0.5", ["9007199254740993", "0.5"]),
        (
            "2024-01-02",
            "2024-01-02 03:00:00",
            [datetime(2024, 1, 2, h, tzinfo=UTC) for h in (0, 3)],
        ),
    ],
)
def test_approving_a_retype_keeps_old_and_new_values(box, feed, old, new, values):
    assert second_delivery(box, feed, f"id,v\n1,{old}\n", f"id,v\n2,{new}\n").state == "held"
    box.decide("f", approvals.propose_approval, None, {})
    assert box.rows("f", "id", "v") == list(enumerate(values, 1))
    assert pl.read_parquet(box.root / "lake/curated/f").sort("id")["v"].to_list() == values


def test_a_column_that_was_always_empty_takes_the_first_type_that_comes(box):
    box.feed("f", "drift: hold")
    box.drop("f/1.csv", "id,v\n1,\n")
    box.catch_up("f")
    box.drop("f/2.csv", "id,v\n2,7\n")
    assert box.catch_up("f")["2.csv"].changes == ()
    assert box.rows("f", "id", "v") == [(1, None), (2, 7)]


def test_declaring_a_loaded_column_converts_it_only_if_nothing_is_lost(box):
    box.feed("f")
    box.drop("f/1.csv", "v\n1.25\n")
    box.catch_up("f")
    box.drop("f/2.csv", "v\n3\n")
    box.feed("f", "columns: {v: int}")
    with pytest.raises(ConfigError, match="lake rebuild f"):
        box.catch_up("f")
    box.feed("f", "columns: {v: decimal(6,2)}")
    box.catch_up("f")
    assert box.rows("f", "v") == [(Decimal("1.25"),), (Decimal("3.00"),)]


def test_nested_json_gains_fields(box):
    box.feed("f", "drift: evolve")
    for id, address in enumerate([{"City": "Oslo"}, {"City": "Bodø", "floors": [1, 2]}]):
        box.drop(f"f/{id}.jsonl", json.dumps({"id": id, "place": address}) + "\n")
        box.catch_up("f")
    assert box.rows("f", "id", "place") == [
        (0, {"city": "Oslo", "floors": None}),
        (1, {"city": "Bodø", "floors": [1, 2]}),
    ]


def test_masks_and_rules_follow_an_approved_rename(box):
    feed = 'mask: {ssn: last4}\nrules: Rules = [ IsComplete "ssn" ]'
    held = second_delivery(box, feed, "id,ssn\n1,219-09-1111\n", "id,ssn_no\n2,219-09-2222\n")
    assert "personal_data" in [reason.kind for reason in held.reasons]
    box.lake("approve", "f", "--yes", code=1)
    assert "NEW=OLD" in box.lake("approve", "f", "--yes", "--rename", "ssn=ssn_no", code=2).stderr
    output = box.lake("approve", "f", "2.csv", "--yes", "--rename", "SSN No=ssn").stdout
    assert "columns:\n  ssn: {from: [ssn_no]}" in output
    assert [ssn[-4:] for _, ssn in box.rows("f", "id", "ssn")] == ["1111", "2222"]
    assert box.files_holding("219-09-2222") == []


@pytest.mark.parametrize("feed", ["", "load: upsert\nkey: order_id"])
def test_history_is_onboarded_by_following_the_printed_commands(box, feed):
    box.feed("f", feed)
    layouts = [
        "order_id,customer_id,fax_flag",
        "order_id,customer_id,coupon",
        "order_id,cust_id,coupon",
    ]
    for day in range(200):
        box.drop(f"f/day{day}.csv", f"{layouts[day // 70]}\n{day},{day + 1000},x\n")
    result, commands = box.lake("run", code=1), 0
    while result.exit_code:
        advice = re.findall(r": lake ((?:approve|retry) .*)", result.stdout)
        result = box.lake(*shlex.split(advice[0]), "--yes", code=None)
        commands += 1
        assert commands < 5, result.output
    assert sorted(box.rows("f", "order_id", "customer_id")) == [(d, d + 1000) for d in range(200)]


def test_an_optional_column_that_comes_under_a_new_name_is_offered_as_a_rename(box):
    box.feed("f", "columns: {latitude: {required: false}, q1: {required: false}}")
    box.drop("f/1.csv", "id,latitude,q1\n1,59.9,5\n")
    box.drop("f/2.csv", "id,q2,note\n2,6,x\n")
    box.lake("run")
    box.drop("f/3.csv", "id,lat\n3,60.4\n")
    box.lake("run", code=1)
    status = box.lake("status", "f", code=None).output
    assert "--rename lat=latitude" in status
    assert "has changed since" not in status
    box.lake("approve", "f", "3.csv", "--rename", "lat=latitude", "--yes")
    assert box.rows("f", "id", "latitude") == [(1, 59.9), (2, None), (3, 60.4)]


def test_counts_under_a_personal_name_load_until_one_could_be_personal(box):
    box.feed("f", "")
    box.drop("f/1.csv", "day,DOB,DOT\n2024-05-06,112,40\n")
    box.lake("run")
    box.drop("f/2.csv", "day,DOB,DOT\n2024-05-07,19800506,40\n")
    assert "a birth date" in box.lake("run", code=1).output
    assert box.rows("f", "dob") == [(112,)]
