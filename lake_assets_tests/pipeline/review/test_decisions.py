"""Decisions, and what they do to other deliveries."""

import pytest

from lake_assets.errors import DataError
from lake_assets.pipeline.review import decisions
from lake_assets.pipeline.review.rebuild import propose_rebuild
from lake_assets_tests.pipeline.support import deliver


def test_a_decision_that_another_run_overtakes_is_void(box, monkeypatch):
    deliver(box, "source: {overwrites: replace}", "id\n1\n")
    ctx = box.context("f")
    proposal, place = propose_rebuild(ctx), decisions.place_files

    def overtaken(ctx):
        box.drop("f/1.csv", "id\n2\n")
        box.catch_up("f")
        ctx.refresh()
        place(ctx)

    monkeypatch.setattr(decisions, "place_files", overtaken)
    with pytest.raises(DataError, match="changed in the meantime"):
        decisions.commit_decision(ctx, proposal, "tester", None)
    assert box.rows("f", "id") == [(2,)]


def test_a_copy_whose_original_is_replaced_is_reported_and_can_be_loaded(box):
    deliver(box, "source: {overwrites: replace}", "id\n2\n", "id\n2\n")
    box.drop("f/1.csv", "id\n1\n")
    box.catch_up("f")
    assert "lake retry f 2.csv" in box.alerts("duplicate")[-1]["message"]
    box.decide("f", decisions.propose_retry, "2.csv")
    assert box.rows("f", "id") == [(1,), (2,)]


def test_a_rejection_can_be_taken_back(box):
    deliver(box, "rules: Rules = [ RowCount > 5 ]", "id\n1\n")
    box.decide("f", decisions.propose_rejection, None)
    box.feed("f")
    box.lake("retry", "f", "1.csv")
    assert box.rows("f", "id") == [(1,)]


def test_a_restored_version_that_is_held_does_not_freeze_the_tables(box):
    feed = "source: {identity: '^', overwrites: replace}\n"
    deliver(box, feed, "id\n1\n", "id\n2\n")
    box.feed("f", feed + "rules: Rules = [ RowCount > 5 ]")
    assert box.decide("f", decisions.propose_unload, "2.csv")["1.csv"].state == "held"
    assert box.rows("f", "id") == []


def test_rows_still_add_up_when_a_retry_finds_a_trailer(box):
    deliver(box, "on_failure: quarantine", "id,v\n1,a\n2,b\n3,c\nTRL\n")
    box.feed("f", "on_failure: quarantine\nsource: {trailer: {match: ^TRL, columns: [tag]}}")
    (delivery,) = box.json("retry", "f")["feeds"]["f"]["deliveries"]
    assert [delivery[key] for key in ("rows", "loaded", "quarantined", "filtered")] == [3, 3, 0, 0]


def test_printed_commands_keep_the_environment(box):
    (box.root / "lake.prod.yaml").write_text("")
    box.feed("f", "rules: Rules = [ RowCount > 5 ]")
    box.drop("f/a.csv", "id\n1\n")
    assert "lake approve f --env prod a.csv" in box.lake("run", "--env", "prod", code=1).stdout
