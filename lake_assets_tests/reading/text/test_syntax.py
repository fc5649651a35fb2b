"""Any delimiter, quote, escape and comment, in small files, large ones and splits."""

import random

import pytest
from pydantic import ValidationError

from lake_assets.config.read_options import ReadOptions
from lake_assets_tests.advice import settings_in
from lake_assets_tests.reading.splitting.test_splits import same_as_whole
from lake_assets_tests.reading.support import read, read_all, refusal, source

SYNTAXES = [
    {"delimiter": "|@|"},
    {"delimiter": "¦", "quote": "'", "comment": "//"},
    {"delimiter": "whitespace", "comment": "#"},
    {"delimiter": "whitespace", "quote": "none", "escape": "\\"},
    {"delimiter": ",", "escape": "\\"},
    {"delimiter": "\t", "quote": "none"},
    {"delimiter": "||", "quote": "none", "escape": "\\", "comment": "#"},
    {"delimiter": ";", "quote": "þ", "escape": "^", "comment": "--"},
]
PARTS = ["a", "é", " ", '"', "'", "\\", "\n", "\r\n", "\n#", "\n//", ",", ";", "\x1f", "þ", "^"]


def written(value, delimiter, quote='"', escape=None, comment=None):
    marks = [" ", "\t"] if delimiter == "whitespace" else [delimiter]
    if escape:
        value = value.replace(escape, escape * 2)
    if quote != "none":
        return quote + value.replace(quote, (escape or quote) + quote) + quote
    for mark in (*marks, "\n"):
        value = value.replace(mark, f"{escape}{mark}")
    return value.replace(f"\r{escape}\n", f"{escape}\r\n")


def sample(syntax, seed):
    """Returns a file, and each row's number, value and line."""
    chance = random.Random(seed)
    gap = " \t " if syntax["delimiter"] == "whitespace" else syntax["delimiter"]
    parts = [*PARTS, gap]
    if syntax.get("quote") == "none" and "escape" not in syntax:
        parts = [part for part in PARTS if "\n" not in part]
    text, rows = f"id{gap}note\n", []
    for number in range(40):
        if "comment" in syntax and chance.random() < 0.3:
            text += f"{syntax['comment']} it's{gap}\"odd\n"
        value = "".join(["<", *chance.choices(parts, k=3), ">"])
        rows.append((number, value, text.count("\n") + 1))
        text += f"{number}{gap}{written(value, **syntax)}" + chance.choice(["\n", "\r\n"])
    return text, rows


def rows_of(result):
    return result.frame.select("id", "note", "_line").rows()


@pytest.mark.parametrize("syntax", SYNTAXES, ids=str)
def test_values_and_lines_are_as_written(syntax, either_path):
    samples = {id: sample(syntax, id) for id in (1, 2, 3)}
    files = [source(text, id=id, multiline=True, **syntax) for id, (text, _) in samples.items()]
    for id, result in read_all(files).items():
        assert rows_of(result) == samples[id][1]


@pytest.mark.parametrize("syntax", SYNTAXES, ids=str)
def test_splits_give_the_rows_of_the_whole(syntax):
    text, rows = sample(syntax, 4)
    reading, splits = same_as_whole(source(text, multiline=True, **syntax), 90)
    assert reading.rows == len(rows) and splits > 2


def test_a_trailer_is_matched_as_it_was_written(either_path):
    trailer = {"match": r"^TRL\|@\|", "columns": ["tag", "rows"]}
    text = "# top\na|@|b\n" + "1|@|2\n" * 40 + "TRL|@|40\n# end\n"
    result = read(text, delimiter="|@|", comment="#", trailer=trailer)
    assert (result.reading.rows, result.reading.trailer.rows()) == (40, [("TRL", 40)])


def test_an_escape_before_an_ordinary_character_is_text():
    assert read("a,b\nC:\\temp,\\N\n", escape="\\").rows == [("C:\\temp", "\\N")]


def test_bad_bytes_name_their_line(either_path):
    text = b"a b\n" + b"1 x\n" * 60
    assert "line 62 has bytes" in refusal(text + b"2 \xff\n", delimiter="whitespace")
    assert "line 62 has a Unicode" in refusal(text + "2 \ufdd1".encode(), delimiter="whitespace")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("id qty\n1 4\n2 5\n", [(1, 4), (2, 5)]),
        ('id  name\n 1  "Ann Lee"\n22  Bo\n', [(1, "Ann Lee"), (22, "Bo")]),
        ("name city\nAnn Oslo\nBo Rome\n", [("Ann", "Oslo"), ("Bo", "Rome")]),
        ("Stock\n\na^b\n1^x,y\n2^z\n", [(1, "x,y"), (2, "z")]),
        ("a|@|b|@|c\n1|@||@|x\n", [(1, None, "x")]),
        ("a||b\n1||x\n", [(1, "x")]),
        ("a\x01b\n1\x01x\n", [(1, "x")]),
        ('id,d\n1,"5\\" pipe"\n', [(1, '5" pipe')]),
        ('id,d\n1,"5\\""\n2,x\n', [(1, '5"'), (2, "x")]),
        ("id,d\n1,a\\,b\n2,x\n", [(1, "a,b"), (2, "x")]),
        ('id\td\n1\t"Big" day out\n', [(1, '"Big" day out')]),
        ('id\td\n1\t"Big\n2\tx\n', [(1, '"Big'), (2, "x")]),
        ("id,d\n1,'a,b'\n2,x\n", [(1, "a,b"), (2, "x")]),
        ("id,d\n1,x\n# checked\n2,y\n", [(1, "x"), (2, "y")]),
    ],
)
def test_the_first_setting_that_a_fault_names_reads_the_file(text, rows):
    result = read(text)
    (*_, key), value = settings_in(result.reading.unreadable or result.problems[0])[0]
    assert read(text, **{key: value}).rows == rows


@pytest.mark.parametrize(
    "text",
    [
        "<!DOCTYPE html>\n<html><body>Sorry, not found</body></html>\n",
        "<table>\n<tr><td>a</td></tr>\n</table>\n",
        "2024-01-01 10:00:00,123 INFO started\n2024-01-01 10:00:01,456 WARN slow\n",
        "Jan 12 10:00:00 host sshd: ok, x\nJan 12 10:00:01 host cron: a, b\n",
        "[INFO] started up\n[WARN] slow disk\n",
        "INFO:root:started\nINFO:root:done\n",
        "level=info msg=hi\nlevel=warn msg=ho there\n",
        "The file is not ready yet.\nRegards\n",
        "host: a\nport: 3\n",
        "[main]\nsize=1\n",
    ],
)
def test_other_text_does_not_load(text):
    assert read(text).reading.unreadable


@pytest.mark.parametrize(
    "text",
    [
        "Full name\nAnn Lee\nBo Ek\n",
        "url\nhttp://a.org\nhttp://b.org\n",
        "time\n10:00\n11:00\n12:00\n",
        "Price ($)\n5\n6\n",
        "What do you think of it?\nfine\nnot so good\n",
    ],
)
def test_a_table_of_one_column_loads(text):
    result = read(text)
    assert (len(result.types), len(result.rows)) == (1, text.count("\n") - 1)


@pytest.mark.parametrize(
    "settings",
    [
        {"delimiter": ""},
        {"delimiter": '"|"'},
        {"delimiter": "\\", "escape": "\\"},
        {"quote": "''"},
        {"escape": "none"},
        {"comment": '"'},
        {"header_rows": 0},
        {"skip_rows_after_header": -1},
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(ValidationError):
        ReadOptions(**settings)


def advised(text):
    """Reads a file with the first setting that its refusal names."""
    (_, key), value = settings_in(refusal(text))[0]
    return read(text, **{key: value})


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("INSERT INTO t VALUES (1,2);\nINSERT INTO t VALUES (3,4);\n", "SQL"),
        ("insert into t (a,b) values\n(x,y)\n", "SQL"),
        ("-- dump\n/* v2 */;\nCREATE TABLE t (id int, n text);\nDROP TABLE u;\n", "SQL"),
        ("No data today\n", "a message"),
        ("Error: access denied, please retry", "a message"),
        ("Sorry, nothing to send\n", "a message"),
    ],
)
def test_sql_and_a_lone_message_are_no_table(text, kind):
    assert f"looks like {kind}" in refusal(text)


@pytest.mark.parametrize("text", ["Order id\n", "Shelf height,Lid colour\n", "Create table,Set\n"])
def test_a_header_alone_is_a_table_with_no_rows(text):
    assert read(text).rows == []


def test_a_header_like_a_message_can_be_stated():
    assert list(advised("Shelf height\n").types) == ["shelf_height"]


def test_fields_in_apostrophes_are_held_with_their_quote():
    assert advised("'id','name'\n'1','a'\n'2','b'\n").rows == [(1, "a"), (2, "b")]


@pytest.mark.parametrize("first", [1, "x"])
def test_dashes_below_the_header_are_no_row(first):
    text = f"id,name\n--,----\n{first},a\n"
    assert advised(text).rows == [(first, "a")]
    assert len(read(text, header_rows=1).rows) == 2
