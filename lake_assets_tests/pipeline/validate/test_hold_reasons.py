"""What cannot be told from a file alone is held, with its cause."""

import io
from datetime import UTC, date, datetime

import polars as pl
import pytest

from lake_assets.pipeline.review import approvals
from lake_assets.pipeline.review.rebuild import propose_rebuild
from lake_assets_tests.pipeline.support import UPSERT, deliver, why


@pytest.mark.parametrize(
    ("feed", "files", "message", "final"),
    [
        ("order_by: t", ["id,t\n1,9\n1,10\n", "id,t\n2,soon\n"], "would compare differently", True),
        ("order_by: t", ["id,t\n1,12/25/2023 10:00\n2,soon\n"], "read as text", False),
        ("", ["id,t\n1.1,a\n1.10,b\n"], "1.1 and 1.10 are one key", False),
    ],
)
def test_a_guessed_type_does_not_decide_identity_or_order(box, feed, files, message, final):
    (reason,) = deliver(box, UPSERT + "drift: evolve\n" + feed, *files).reasons
    assert message in reason.message and reason.final == final


def test_a_derived_column_widens_to_text_when_it_must(box):
    deliver(box, "derive: {d: v}\ndrift: evolve", "v\n9007199254740993\n", "v\n0.5\n")
    assert box.rows("f", "d") == [("0.5",), ("9007199254740993",)]


@pytest.mark.parametrize(
    ("feed", "files", "message"),
    [
        ("", ["Artikel;Preis, netto\nA;1,50\nB;2,75\n"], "source.delimiter"),
        ("", ["id;a\n1;1.234,50\n", "id;a\n2;1.234\n"], "source.decimal"),
        ("source: {timezone: America/New_York}", ["t\n2024-03-10 02:30:00\n"], "line 2"),
        (
            "mask: {ssn: redact}",
            ["id,name\n1,x\n"],
            "masked ones included, is in its first row: ssn",
        ),
        ("", ["region,amount\nnorth,1\nsouth,2\nTotal,3\n"], "row of totals"),
        ("partition_by: day", ["id\n1\n"], "no column day to partition by"),
    ],
)
def test_what_cannot_be_told_is_held_with_its_cause(box, feed, files, message):
    assert message in why(deliver(box, feed, *files))


@pytest.mark.parametrize("kind", ["", "columns: {day: date}"])
def test_one_stray_date_does_not_turn_a_files_other_dates_round(box, kind):
    files = ["day\n25/03/2024\n", "day\n2024-03-26\n", "day\n03/04/2024\n04/13/2024\n"]
    assert "day had the day first, and now has the month first" in why(deliver(box, kind, *files))
    box.decide("f", approvals.propose_approval, None, {})
    box.drop("f/4.csv", "day\n04/14/2024\n")
    box.catch_up("f")
    box.decide("f", propose_rebuild)
    days = [(3, 25), (3, 26), (3, 4), (4, 13), (4, 14)]
    assert box.rows("f", "day") == [(date(2024, *day),) for day in days]


def test_a_feed_may_let_the_order_of_day_and_month_change(box):
    deliver(box, "drift: {retyped: evolve}", "day\n03/25/2024\n", "day\n26/03/2024\n")
    assert box.rows("f", "day") == [(date(2024, 3, 25),), (date(2024, 3, 26),)]


@pytest.mark.parametrize("title", ["Sales report, March 2024\n", "Sales,\n\n", "Sales,March\n\n"])
def test_a_title_as_wide_as_the_table(box, title):
    deliver(box, "", title + "id,at_time\n1,2024-01-01 10:00\n")
    assert box.rows("f", "id", "at_time") == [(1, datetime(2024, 1, 1, 10, tzinfo=UTC))]


@pytest.mark.parametrize(
    ("feed", "rows"),
    [("source: {trailer: {match: ^Total, columns: [tag, n]}}", 1), ("columns: {k: string}", 2)],
)
def test_a_row_of_totals_is_settled_either_way(box, feed, rows):
    assert deliver(box, feed, "k,n\na,1\nTotal,1\n").loaded == rows


def test_a_workbooks_row_of_totals_is_held_too(box):
    pl.DataFrame({"k": ["a", "TOTAL"], "n": [1, 1]}).write_excel(workbook := io.BytesIO())
    assert "row of totals" in why(deliver(box, "", workbook.getvalue(), suffix="xlsx"))
