"""Finding the header drops no row, and each doubt names settings that settle it."""

import io
import random

import pytest
import xlsxwriter

from lake_assets_tests.advice import settings_in
from lake_assets_tests.reading.formats.test_formats import workbook
from lake_assets_tests.reading.support import read, refusal


def delimited(text):
    return text.replace("/", "\n") + "\n"


def sheet(text):
    return workbook(s=[[cell or None for cell in row.split(",")] for row in text.split("/")])


@pytest.fixture(params=[delimited, sheet])
def saved(request):
    """Makes a file of rows that are written with `/` between them."""
    return request.param


def offered(content, **options):
    return [{path[-1]: value} for path, value in settings_in(refusal(content, **options))]


def table(content, **options):
    result = read(content, **options)
    assert not result.reading.unreadable and not result.problems
    return ",".join(result.types), result.reading.rows


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (
            "item,state,/bolt,sold,/nut,sold,//pin,lost,recount/cog,sold,ok",
            "item,state,column_3",
            4,
        ),
        ("code,label,,/x1,bolt,red,small/x2,nut,blue,large", "code,label,column_3,column_4", 2),
        ("item,state,//pin,lost,recount/cog,sold,checked", "item,state,column_3", 2),
        ("id,qty,/1,5,/2,6,recount", "id,qty,column_3", 2),
        ("#id,qty/1,4/2,5", "id,qty", 2),
        (",a/r,x/s,y", "column_1,a", 2),
        ("name,size/Ann,large/Bo,3/Cy,4", "name,size", 3),
        ("site,a,b/x,NA,NA/y,1,2/z,3,4", "site,a,b", 3),
        ("site,a,b/x,<5,<5/y,7,8/z,9,6", "site,a,b", 3),
        ("col1,col2/val1,val2/val3,val4", "col1,col2", 2),
    ],
)
def test_a_first_line_that_can_be_the_header_is(text, names, rows, saved):
    assert table(saved(text)) == (names, rows)
    assert read(saved(text)).reading.layout.skipped_lines == ()


@pytest.mark.parametrize(
    "title",
    [
        "# made by tool, v2",
        "# one/# two, three, four",
        "Stock/",
        "Stock,Spring/",
        "Account,12345/Currency,EUR/",
        "Made,2024-01-01",
    ],
)
def test_a_title_is_skipped_and_its_lines_are_told(title, saved):
    result = read(saved(f"{title}/id,qty/1,4/2,5"))
    assert result.rows == [(1, 4), (2, 5)]
    assert result.reading.layout.skipped_lines == ((1, title.count("/") + 1),)


@pytest.mark.parametrize("title", ["Stock, north, south, 2024", "# made by tool, v2"])
def test_the_commas_of_a_sentence_separate_nothing(title, either_path):
    assert table(delimited(f"{title}/name,city/Ann,Oslo/Bo,Rome")) == ("name,city", 2)


@pytest.mark.parametrize(
    ("text", "setting", "names", "rows"),
    [
        ("item,/bolt,sold/nut,sold", {"skip_rows": 0}, "item,column_2", 2),
        ("Stock,/part,fate/nut,sold", {"skip_rows": 1}, "part,fate", 1),
        ("item,,/bolt,,//pin,lost,x/cog,sold,y", {"skip_rows": 0}, "item,column_2,column_3", 3),
        ("a,qty,/bolt,5,//pin,lost,x/cog,7,y", {"skip_rows": 0}, "a,qty,column_3", 3),
        ("Stock,north,south,east/id,qty/1,2/3,4", {"skip_rows": 1}, "id,qty", 2),
        (",Actual,/id,Net,Tax/1,2,3", {"header_rows": 2}, "id,actual_net,actual_tax", 1),
        (
            "id,Actual,,Plan,/,Net,Tax,Net,Tax/1,2,3,4,5",
            {"header_rows": 2},
            "id,actual_net,actual_tax,plan_net,plan_tax",
            1,
        ),
        ("Stock//Q,Q/Net,Tax/1,2/3,4", {"header_rows": 2}, "q_net,q_tax", 2),
        ("site,Net,/,2023,2024/a,1,2/b,3,4", {"header_rows": 2}, "site,net_2023,net_2024", 2),
        (
            "id,EU,,,/,North,,South,/,Net,Tax,Net,Tax/1,2,3,4,5",
            {"header_rows": 3},
            "id,eu_north_net,eu_north_tax,eu_south_net,eu_south_tax",
            1,
        ),
        ("id,mass,span/,kg,cm/1,70,180", {"skip_rows_after_header": 1}, "id,mass,span", 1),
        ("Dives//site,depth/,fathoms/a,1/b,2", {"skip_rows_after_header": 1}, "site,depth", 2),
        ("a,b/low,high/1,2/3,4", {"header_rows": 1}, "a,b", 3),
        ("0,1,label/1.5,2.5,x", {"header": True}, "0,1,label", 1),
        ("code/x//z", {"blank_lines": "keep"}, "code", 3),
        ("code//x/z", {"blank_lines": "skip"}, "code", 2),
    ],
)
def test_a_doubt_is_settled_by_a_setting_that_it_names(text, setting, names, rows, saved):
    assert setting in offered(saved(text))
    assert table(saved(text), **setting) == (names, rows)


def test_rows_above_known_names_are_no_title(saved):
    known = frozenset({"item", "state"})
    assert {"skip_rows": 2} in offered(saved("bolt,sold/cog,lost/item,state/nut,sold"), known=known)
    assert table(saved("Acme,Stock//item,state/nut,sold"), known=known) == ("item,state", 1)


def test_a_header_below_many_empty_rows_is_pointed_at():
    text = ",,\n" * 150 + "a,b,c\n1,2,3\n"
    assert table(text, **read(text).reading.advice) == ("a,b,c", 1)


def test_merged_cells_head_every_column_that_they_span():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        page = book.add_worksheet()
        page.merge_range("B2:F2", "Results")
        for cells, text in {"B4:B5": "Region", "C4:D4": "Actual", "E4:F4": "Plan"}.items():
            page.merge_range(cells, text)
        page.write_row("C5", ["Net", "Tax"] * 2)
        page.write_row("B6", ["north", 1, 2, 3, 4])
    assert {"header_rows": 2} in offered(buffer.getvalue())
    result = read(buffer.getvalue(), header_rows=2)
    assert list(result.types) == ["region", "actual_net", "actual_tax", "plan_net", "plan_tax"]
    assert result.rows == [("north", 1, 2, 3, 4)]


@pytest.mark.parametrize(
    "text",
    [
        "Ann,Oslo/Bo,Rome/Cy,Oslo",
        "A-1,bolt/A-2,nut/A-3,cog",
        "Ann Lee,NO/Bo Ek,IT/Cy Do,CH",
        "Ann,2020/Bo,2021/Cy,2022",
    ],
)
def test_a_first_row_that_is_like_the_rest_is_no_header(text, saved):
    assert {"header": False} in offered(saved(text))
    assert table(saved(text), header=False, positions=("a", "b")) == ("a,b", 3)
    assert table(saved(text), header=True)[1] == 2


def test_no_row_of_a_sparse_table_is_taken_for_a_title():
    chance, words = random.Random(3), ["bolt", "nut", "sold", "lost", "red", "x1", "7"]
    for _ in range(200):
        width, gap = chance.randint(3, 5), chance.randrange(8)
        named = chance.randint(2, width)
        rows = [["item", "state", "shade", "bin", "lot"][:named]]
        rows += [chance.choices(words, k=chance.randint(named, width)) for _ in range(6)]
        lines = [",".join(row + [""] * (width - len(row))) for row in rows]
        text = "\n".join([*lines[: gap + 1], "", *lines[gap + 1 :]])
        reading = read(text).reading
        assert reading.unreadable or reading.rows == 6, text


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_only_blank_lines_between_rows_of_one_column_are_in_doubt(end, either_path):
    rows = ["code", *["xyz"] * 60]
    assert table(end.join([*rows, "", " ", ""])) == ("code", 60)
    text = end.join([*rows, "", "z", ""])
    assert "is blank" in refusal(text)
    assert read(text, blank_lines="keep")["code"][-3:] == ["xyz", None, "z"]
    assert read(end.join([*rows, "# a", '""', "z"]), comment="#")["code"][-3:] == ["xyz", "", "z"]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Margin,Margin %", "margin,margin_pct"),
        ("Margin %,Margin", "margin_pct,margin"),
        ("Fee ($),Fee (₹)", "fee_usd,fee_indian_rupee_sign"),
        ("Other,Other", "other,other_2"),
        ("Customer ID,customer_id", "customer_id,customer_id_2"),
        ("Margin %,Fee", "margin,fee"),
    ],
)
def test_headers_that_give_one_name_are_told_apart(header, names, saved):
    assert table(saved(f"{header}/1,2")) == (names, 1)


def test_a_numbered_repeat_takes_no_other_columns_name():
    assert table("a,a,a_2\n1,2,3\n") == ("a,a_3,a_2", 1)


def test_long_headers_are_shortened_and_stay_distinct(saved):
    question = "How would you rate it " * 20
    first, second = read(saved(f"{question}now,{question}then/1,2")).types
    assert first != second and len(first) < 255 and first.startswith("how_would_you")
    assert next(iter(read(saved(f"{question}now,b/1,2")).types)) == first
