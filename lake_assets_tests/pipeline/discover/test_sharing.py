"""Feeds that share a source."""

import pytest

from lake_assets_tests.reading.containers.support import CSV, ROWS, zipped

ZIP = zipped({"a.csv": CSV, "b.csv": "n\n7\n"})


def landed(box):
    return sorted(path.name for path in (box.root / "landing/in").glob("*") if path.is_file())


@pytest.mark.parametrize(
    "theirs",
    [
        "path: landing/in",
        "path: landing/in, archive: landing/in/done",
        "path: landing, archive: elsewhere",
    ],
)
def test_a_file_stays_until_all_are_done_and_all_can_rebuild(box, theirs):
    ours = "path: landing/in, archive: landing/in/done"
    box.feed("a", f"source: {{{ours}, member: a.csv, manifest: '{{stem}}.ctl'}}")
    second = f"source: {{{theirs}, member: b.csv, manifest: '{{stem}}.ctl'}}\n"
    box.feed("b", second + "rules: Rules = [RowCount > 5]")
    box.drop("in/1.zip", ZIP)
    box.drop("in/1.ctl", "records=1\n")
    box.lake("run", "a")
    box.lake("run", code=1)
    assert landed(box) == ["1.ctl", "1.zip"]
    box.feed("b", second + 'rules: Rules = [RowCountMatch "manifest" = 1]')
    box.lake("retry", "b")
    box.lake("run")
    assert landed(box) == []
    for feed in "ab":
        box.lake("rebuild", feed, "--yes")
        assert [state for _, state in box.states(feed)] == ["loaded"]
    assert (box.rows("a", "id", "item"), box.rows("b", "n")) == (ROWS, [(7,)])


def test_a_manifest_stays_for_another_feeds_file(box):
    for feed, pattern in (("a", "*.csv"), ("b", "*.tsv")):
        source = f"path: landing/in, archive: done, pattern: '{pattern}', manifest: all.ctl"
        box.feed(feed, f"source: {{{source}}}")
    for name, content in {"1.csv": CSV, "1.tsv": "n\n7\n", "all.ctl": ""}.items():
        box.drop(f"in/{name}", content)
    box.lake("run", "a")
    assert landed(box) == ["1.tsv", "all.ctl"]
    box.lake("run", "b")
    assert (landed(box), box.rows("b", "n")) == ([], [(7,)])


@pytest.mark.parametrize(
    ("broken", "left"),
    [
        ("source: {path: landing/in, colour: red}", ["1.zip"]),
        ("source: {path: '${UNSET}'}", ["1.zip"]),
        ("source: {path: [", ["1.zip"]),
        ("source: {path: landing/other, colour: red}", []),
    ],
)
def test_a_broken_feed_keeps_the_files_that_it_may_take(box, broken, left):
    box.feed("a", "source: {path: landing/in, archive: done, member: a.csv}")
    box.feed("b", broken)
    box.drop("in/1.zip", ZIP)
    box.lake("run", "a")
    assert landed(box) == left
