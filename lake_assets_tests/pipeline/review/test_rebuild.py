"""`lake rebuild`."""

import pytest

from lake_assets.errors import ConfigError
from lake_assets.pipeline.review import decisions
from lake_assets.pipeline.review.rebuild import propose_rebuild
from lake_assets_tests.pipeline.support import deliver
from lake_assets_tests.sandbox import step


def test_a_rebuild_keeps_a_delivery_whose_name_a_new_file_has_taken(box):
    deliver(box, "source: {archive: done, overwrites: append}", "id\n1\n")
    box.drop("f/1.csv", "id\n2\n")
    box.decide("f", propose_rebuild)
    assert box.rows("f", "id") == [(1,), (2,)]


def test_a_run_under_the_old_feed_file_cannot_undo_a_new_mask(box):
    deliver(box, "", "id,v\n1,Planted\n")
    old = box.context("f")
    box.drop("f/2.csv", "id,v\n2,Planted\n")
    examine = old.engine.examine

    def meanwhile(*arguments):
        old.engine.examine = examine
        box.feed("f", "mask: {v: redact}")
        decisions.commit_decision(new := box.context("f"), propose_rebuild(new), "tester", None)
        return examine(*arguments)

    old.engine.examine = meanwhile
    with pytest.raises(ConfigError):
        step(old, "ingest")
    box.catch_up("f")
    assert box.files_holding("Planted") == [] and len(box.rows("f", "id")) == 2


def test_a_rebuild_reads_with_the_agreed_types_and_so_restores_spellings(box):
    deliver(box, "drift: evolve", "code\n250.00\n", "code\nV70\n")
    box.decide("f", propose_rebuild)
    assert box.rows("f", "code") == [("250.00",), ("V70",)]
