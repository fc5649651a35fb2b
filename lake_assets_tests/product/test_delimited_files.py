"""Odd delimited files, from the landing folder to the table."""

import pytest

from lake_assets_tests.advice import follow_advice


@pytest.mark.parametrize(
    ("text", "choice", "rows"),
    [
        ("a|@|b\n1|@|x\n", None, [(1, "x")]),
        ('a,b\n1,"5\\" pipe"\n', None, [(1, '5" pipe')]),
        ("a,b\nkg,cm\n1,2\n", 1, [(1, 2)]),
        ("0,1\n5,6\n", 0, [(5, 6)]),
    ],
)
def test_following_a_hold_loads_the_file(box, text, choice, rows):
    box.feed("f")
    box.drop("f/1.csv", text)
    box.lake("run", code=None)
    follow_advice(box, only=choice)
    assert box.delta("f").select("^[^_].*$").rows() == rows


def test_show_says_which_lines_were_skipped(box):
    box.feed("f", "source: {skip_rows_after_header: 1}")
    box.drop("f/1.csv", "Stock\n\nid,mass\n,kg\n1,5\n")
    box.lake("run")
    assert box.json("show", "f", "1.csv")["skipped_lines"] == [[1, 2], [4, 4]]
    assert "lines 1 to 2 and line 4" in box.lake("show", "f", "1.csv").output


@pytest.mark.parametrize(
    ("feed", "column"), [("", "margin_pct"), ('columns: {share: {from: "Margin %"}}', "share")]
)
def test_headers_that_differ_in_a_symbol_keep_their_columns(box, feed, column):
    box.feed("f", f"drift: evolve\n{feed}")
    for number, text in enumerate(["Margin,Margin %\n1,2\n", "Margin %\n4\n", "Margin\n5\n"]):
        box.drop(f"f/{number}.csv", text)
        box.catch_up("f")
    assert set(box.delta("f").select("margin", column).rows()) == {(1, 2), (None, 4), (5, None)}


@pytest.mark.parametrize("header", ["Card #", "Card #,Card"])
def test_a_mask_under_a_header_with_a_symbol_reaches_its_column(box, header):
    box.feed("f", 'columns: {number: {from: "Card #"}}\nmask: {"Card #": redact}')
    box.drop("f/1.csv", f"{header}\n" + ",".join(["planted"] * len(header.split(","))) + "\n")
    box.catch_up("f")
    assert "planted" not in box.delta("f").row(0)


def test_a_repeat_of_a_masked_column_is_held(box):
    box.feed("f", "mask: {who: redact}")
    box.drop("f/1.csv", "id,who,who\n1,Ann,Bo\n")
    box.lake("run", code=None)
    assert "who_2" in box.lake("show", "f", "1.csv").output
    follow_advice(box)
    assert box.rows("f", "who_2") == [("Bo",)]


def test_a_new_header_does_not_take_over_a_loaded_column(box):
    box.feed("f")
    for number, text in enumerate(["Margin %\n1\n", "Margin,Margin %\n2,3\n"]):
        box.drop(f"f/{number}.csv", text)
        box.lake("run", code=None)
    assert "could have meant either" in box.lake("show", "f", "1.csv").output
    box.feed("f", 'columns: {margin: {from: "Margin %"}, gross: {from: Margin, required: false}}')
    box.lake("retry", "f")
    assert set(box.delta("f").select("margin", "gross").rows()) == {(1, None), (3, 2)}


def test_an_escape_that_would_change_a_loaded_key_stops_the_feed(box):
    box.feed("f", "load: upsert\nkey: id")
    box.drop("f/1.csv", "id,qty\na^^b,1\n")
    box.lake("run")
    box.feed("f", "load: upsert\nkey: id\nsource: {escape: '~'}")
    box.lake("run")
    box.feed("f", "load: upsert\nkey: id\nsource: {escape: '^'}")
    assert "source.escape was" in box.lake("run", code=2).output
