"""Stray quotes, rows taken for trailers and misleading names, through whole runs."""

import shlex

import pytest

SWALLOWING = 'id,email,note\n1,a@example.com,"big\n2,b@example.com,ok\n3,c@example.com,nail 5"\n'
FORGING = "a\nf: 9 loaded\u202e\x1b[2J\u2028.csv"
ESCAPED = r"a\nf: 9 loaded\u202e\x1b[2J\u2028.csv"


@pytest.mark.parametrize("policy", ["hold", "quarantine"])
def test_swallowed_rows_are_held_and_neither_stored_nor_shown(box, policy):
    box.feed("f", f"mask: {{email: hash}}\non_failure: {policy}")
    box.drop("f/a.csv", SWALLOWING)
    (reason,) = box.catch_up("f")["a.csv"].reasons
    assert reason.message.startswith("line 2 opens a quote that joins it to the next 2 lines")
    shown = box.lake("show", "f", "a.csv").output
    assert "lake approve f a.csv" in shown
    assert "example.com" not in shown
    assert not box.files_holding("example.com")


def test_an_approved_cell_loads_and_the_next_file_is_still_held(box):
    from lake_assets.pipeline.review.approvals import propose_approval
    from lake_assets.pipeline.review.rebuild import propose_rebuild

    box.feed("f")
    box.drop("f/a.csv", 'id,note\n1,"x\n2,y"\n')
    box.catch_up("f")
    box.decide("f", propose_approval, "a.csv", {})
    box.feed("f", "on_failure: quarantine")
    box.decide("f", propose_rebuild)
    assert box.rows("f", "id", "note") == [(1, "x\n2,y")]
    box.drop("f/b.csv", 'id,note\n3,"x\n4,y"\n')
    assert box.catch_up("f")["b.csv"].state == "held"


def test_check_refuses_a_stray_quote_and_names_the_option(box):
    path = str(box.drop("f/a.csv", SWALLOWING))
    output = box.lake("check", path, "--rules", "Rules = [RowCount = 1]", code=1).output
    assert "line 2" in output
    assert "--multiline" in output
    assert "example.com" not in output
    box.lake("check", path, "--rules", "Rules = [RowCount = 1]", "--multiline")


def test_add_keeps_the_option_in_the_feed_file(box):
    box.lake("add", "f", str(box.drop("f/a.csv", 'id,note\n1,"x\n2,y"\n')), "--multiline")
    assert box.catch_up("f")["a.csv"].loaded == 1


@pytest.mark.parametrize(
    "rule",
    [
        'CustomSql "select max(n) from trailer" = 2',
        'CustomSql "select max(n) from `Trailer`" > 0, RowCount = 0',
        'CustomSql "select (select n from trailer) - count(*) + 1 from primary" = 1',
        'CustomSql "select max(tag || n) from trailer" = 1',
        'CustomSql "select raise_error(tag || n) from trailer" = 1',
        'AggregateMatch "sum(trailer.n)" "sum(v)" = 1',
        'AggregateMatch "sum(v)" "sum(trailer.n)" = 1',
        'AggregateMatch "sum(trailer.n)" "sum(trailer.v)" = 1',
    ],
)
def test_a_row_taken_for_the_trailer_is_not_revealed(box, rule):
    trailer = "source: {trailer: {match: ^T, columns: [tag, n, v]}}"
    box.feed("f", f"mask: {{ssn: redact}}\n{trailer}\nrules: |\n  Rules = [{rule}]")
    box.drop("f/a.csv", "who,ssn,v\nAnn,123456789,1\nTom,321549879,1\n")
    assert box.catch_up("f")["a.csv"].state == "held"
    traces = ("32154", "321,549", "3.215", "3.1099", "Tom")
    shown = box.lake("show", "f", "a.csv", "--json").output
    assert not [trace for trace in traces if trace in shown]
    assert not box.files_holding(*traces[1:3], "321549879", "3.10993")


def test_a_name_forges_no_line_and_its_commands_can_be_pasted(box):
    box.feed("f", 'rules: Rules = [ColumnValues "v" > 0]')
    box.drop(f"f/{FORGING}", 'v,note\n-1,"x\ny\u202e"\n')
    box.catch_up("f")
    (alert,) = box.alerts("held")
    status = box.lake("status", "f").output
    texts = [status, alert["subject"], alert["message"], box.lake("show", "f", "#1").output]
    texts.append(box.lake("show", "f", FORGING[:-1], code=2).output)
    (reject,) = [line for line in status.splitlines() if "lake reject" in line]
    texts.append(box.lake(*shlex.split(reject.partition(": lake ")[2]), "--yes").output)
    for text in texts:
        assert ESCAPED in text
        assert text.replace("\n", "").isprintable()
        assert "\nf: 9" not in text
    assert r"x\ny\u202e" in texts[3]
    assert box.states("f") == [(FORGING, "rejected")]
