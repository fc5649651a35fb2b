"""Fixed-width files: reading them, and telling them from other text."""

import gzip
import io
import pickle
import random
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import partial

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from lake_assets.reading import limits
from lake_assets.reading.formats._fixed.guessing import guess_layout
from lake_assets.reading.inputs import Expectation, RawFile
from lake_assets.reading.settings import ColumnFormat
from lake_assets.reading.splitting.split_input import count_splits
from lake_assets.reading.splitting.split_points import splits_of
from lake_assets_tests.advice import follow_advice
from lake_assets_tests.reading.support import read, refusal, source

AT = {"id": (1, 3), "name": (4, 11), "qty": (12, 15)}
FORMATS = {name: ColumnFormat(at) for name, at in AT.items()}
LINES = ["101Zoë Lee   12", '102 "Bo", J   7', "103            "]
ROWS = [(101, "Zoë Lee", 12), (102, '"Bo", J', 7), (103, None, None)]
COLUMNS = "columns: {id: {at: 1-3}, name: {at: 4-11}, qty: {at: 12-15}}\n"
CONTROLS = {
    "header_record": {"match": "^H", "columns": {"day": {"at": "2-9", "format": "yyyyMMdd"}}},
    "trailer": {"match": "^T", "columns": {"rows": "2-5", "total": {"at": "6-11", "scale": 2}}},
}


def fixed(content, **options):
    return read(content, "a.dat", format="fixed", formats=FORMATS, **options)


def reasons(box):
    deliveries = box.json("status", "f", code=None)["feeds"]["f"]["deliveries"]
    return " ".join(reason["message"] for each in deliveries for reason in each["reasons"])


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "cp037", "utf-16"])
def test_positions_count_characters_in_any_encoding(end, encoding):
    assert fixed(end.join(LINES).encode(encoding), encoding=encoding).rows == ROWS


def test_ebcdic_line_ends_blank_lines_comments_and_gzip():
    assert fixed("\x85".join([*LINES, ""]).encode("cp037"), encoding="cp037").rows == ROWS
    text = "\n".join(["title", "# note", LINES[0], "", "  ", "# note", *LINES[1:], "\x1a"])
    result = fixed(gzip.compress(text.encode()), skip_rows=1, comment="#")
    assert (result.rows, result["_line"]) == (ROWS, [3, 7, 8])
    assert "line 1 has bytes that are not UTF-8" in (
        fixed(LINES[0].encode("cp1252")).reading.unreadable
    )


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("104Secret    1", "the line has 14 characters, not 15"),
        ("104Secretive   1", "the line has 16 characters, not 15"),
        ("104Secretive1   ", "the line has 16 characters, not 15"),
        ("104Sécret    1", "the line has 14 characters, not 15; the sender padded it to that many"),
    ],
)
def test_a_line_of_another_length_is_a_bad_row_with_no_values(line, problem):
    result = fixed("\n".join([*LINES, line]))
    assert result.rows == [*ROWS, (None, None, None)]
    assert result.problems[0].startswith(f"line 4: {problem}")


def test_blank_filler_needs_no_setting_but_text_in_it_is_not_dropped():
    result = fixed("\n".join([*(line + "   " for line in LINES), "104Al         1  x"]))
    assert result.rows[:3] == ROWS
    assert result.problems == ["line 4: the line has text after character 15, in no column"]


def test_control_records_are_typed_and_must_be_whole():
    text = "\n".join(["H20240131", *LINES, "T0003001250", ""])
    result = fixed(text, **CONTROLS)
    assert result.rows == ROWS
    assert result.reading.header_record.rows() == [(date(2024, 1, 31),)]
    assert result.reading.trailer.rows() == [(3, Decimal("12.50"))]
    assert fixed("H20240131\nT0000000000\n", **CONTROLS).reading.trailer.row(0)[0] == 0
    for broken, cause in [
        (text[10:], "first line does not match source.header_record"),
        (text[:-12], "may have been cut short"),
        ("", "may have been cut short"),
        (text[:-2], "its trailer has 10 characters"),
        (text.replace("0131", "1331"), "in its header record, day cannot be read"),
    ]:
        assert cause in fixed(broken, **CONTROLS).reading.unreadable


@pytest.mark.parametrize("seed", range(8))
def test_pieces_splits_and_missing_line_ends_change_no_row(seed, monkeypatch):
    chance = random.Random(seed)
    names = ["".join(chance.choices('aé€",', k=chance.randint(1, 8))) for _ in range(80)]
    rows = [(100 + n, name, n) for n, name in enumerate(names)]
    lines = ["H20240131", *(f"{a}{b:8}{c:4}" for a, b, c in rows), "T0080000000"]
    text = chance.choice(["\n", "\r\n"]).join(lines)
    monkeypatch.setattr(limits, "PIECE_BYTES", chance.randrange(100, 400))
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 100)
    whole = fixed(text, **CONTROLS)
    assert whole.rows == rows
    unbroken = "".join(line.ljust(15) for line in lines) + "\n" * (seed % 2)
    assert fixed(unbroken, record_length=15, **CONTROLS).rows == rows

    def here(task, items):
        """As on Spark, where what a task is given has been pickled."""
        return [task(pickle.loads(pickle.dumps(item))) for item in items]

    data, expected = text.encode(), Expectation(formats=FORMATS)
    file = RawFile("a.dat", len(data), partial(io.BytesIO, data))
    input = replace(source("", format="fixed", **CONTROLS), files=(file,))
    parts = splits_of([input], expected, chance.randrange(90, 300), here)[1]
    split = count_splits([(input, parts)], expected, here)[1]
    reading = split.reading(here)
    blocks = split.results([each.try_types(split.profile, lambda b: b) for each in split.splits])
    assert len(parts) > 3
    assert_frame_equal(pl.concat(blocks), whole.frame)
    assert (reading.header_record.height, reading.trailer.height) == (1, 1)


def test_rules_see_both_records_and_a_short_line_holds_its_file_alone(box):
    box.feed(
        "f",
        COLUMNS
        + """source:
  format: fixed
  header_record: {match: ^H, columns: {bank: 2-5}}
  trailer: {match: ^T, columns: {rows: 2-5}}
rules: |
  Rules = [ CustomSql "select count(*) - (select max(rows) from trailer) from primary" = 0,
            CustomSql "select count(*) from header where bank = 'ACME'" = 1 ]
""",
    )
    box.drop("f/good.dat", "\n".join(["HACME", *LINES, "T0003"]))
    box.drop("f/other_bank.dat", "\n".join(["HELSE", *LINES, "T0003"]))
    box.drop("f/short.dat", "\n".join(["HACME", "104Secret", "T0001"]))
    box.drop("f/wrong_count.dat", "\n".join(["HACME", *LINES, "T0004"]))
    output = box.lake("run", code=1).output
    assert [state for _, state in sorted(box.states("f"))] == ["loaded", "held", "held", "held"]
    assert "the line has 9 characters, not 15" in reasons(box)
    assert "Secret" not in output and not box.files_holding("Secret")
    assert box.rows("f", "id", "name", "qty") == ROWS


def test_a_line_may_end_before_optional_columns(box):
    box.feed("f", "source: {format: fixed}\n" + COLUMNS.replace("15}", "15, required: false}"))
    box.drop("f/a.dat", "101Ann        1\n102Bob     \n")
    box.lake("run")
    assert box.rows("f", "id", "qty") == [(101, 1), (102, None)]


@pytest.mark.parametrize(
    "text",
    [
        "".join(LINES),
        "".join(f"{line}FILLER\n" for line in LINES),
        "\n".join(["ID NAME     QTY", "-- ------- ----", *LINES]),
    ],
)
def test_the_advice_for_a_declared_file_reads_it(box, text):
    box.feed("f", "source: {format: fixed}\n" + COLUMNS)
    box.drop("f/a.dat", text)
    box.lake("run", code=1)
    follow_advice(box)
    assert box.rows("f", "id", "name", "qty") == ROWS


def test_an_undeclared_file_is_held_with_a_guess_that_reads_it(box):
    box.feed("f")
    box.drop("f/a.txt", "HDR20240131\n1001Ann Lee     12\n1002Bo           7\nTRL0002\n")
    box.lake("run", code=1)
    assert "fixed-width" in reasons(box) and "Ann" not in reasons(box)
    follow_advice(box)
    rows = box.rows("f", "column_1", "column_2", "column_3")
    assert rows == [(1001, "Ann Lee", 12), (1002, "Bo", 7)]


@pytest.mark.parametrize(
    "text",
    [
        "0001ALICE     00012500\n0002BOB       00000700\n",
        "AB0001202401310012500\nAB0002202401310000700\nAB0003202401310000900\n",
        "ID   NAME       AMOUNT\n1    Ann Lee     12.50\n22   Bo           7.00\n",
        "ID   NAME      CITY\n1    Ann Lee   Oslo\n22   Bo        Rome Nord\n",
        "ACME BANK\n01  ANN     12\n02  BOB     13\n03  CY      14\n",
        "0001SMITH, JO   0125\n0002LI, AL      0700\n0003BROWN, MAY  0900\n",
        "0001ALICE     00012500",
    ],
)
def test_fixed_width_is_never_one_column(text):
    assert '`source.format: "fixed"`' in refusal(text, "a.txt")


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("code\nAB0001202401\nAB0002202401\nAB0003202401\n", {}),
        ("Full name\nAnn  Lee\nBob  Raymond\nCy Young\n", {}),
        ("seen_at\n2024-01-31 10:00:00\n2024-01-31 11:00:00\n2024-01-31 12:00:00\n", {}),
        ("note\nAnn  Lee\nBob  Ray\nCyd  Roe\n", {"known": frozenset({"note"})}),
        ("note\nAnn  Lee\nBob  Ray\nCyd  Roe\n", {"format": "csv"}),
        ("AB0001202401\nAB0002202401\nAB0003202401\n", {"header": False, "positions": ("a",)}),
    ],
)
def test_a_true_single_column_loads(text, options):
    assert [len(row) for row in read(text, **options).rows] == [1, 1, 1]


def test_padded_csv_is_still_csv():
    assert read("id  ,name   ,n\n1   ,Ann    ,2\n22  ,Bo     ,3\n")["n"] == [2, 3]


def test_a_guess_takes_names_from_a_header_and_gives_blanks_to_the_right_column():
    sample = b"ID   FULL NAME    AMOUNT\n1    Ann Lee       12.50\n22   Bob Ray        7.00\n"
    guess = guess_layout(sample)
    assert guess.source == {"format": "fixed", "header": True}
    assert guess.columns == {"id": "1-5", "full_name": "6-18", "amount": "19-24"}
    assert [*guess_layout(sample, names=False).columns] == ["column_1", "column_2", "column_3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COLUMNS, "columns.id.at: this needs `source.format: fixed`"),
        ("source: {format: fixed}\ncolumns: {a: {at: 1-3}, b: {at: 3-4}}", "it overlaps a"),
        ("source: {format: fixed, record_length: 9}\n" + COLUMNS, "it ends after"),
        ("source: {format: fixed, trailer: {match: T, columns: [a]}}", "each field's characters"),
        ("source: {format: fixed, trailer: {match: T, columns: {a: 3-2}}}", "columns.a.at: give"),
        ("source: {trailer: {match: T, columns: {a: 1-2}}}", "list the names"),
    ],
)
def test_mistakes_in_the_feed_file(box, text, message):
    box.feed("f", text)
    assert message in box.lake("run", code=2).output


def test_zeros_pad_only_a_declared_number():
    text = "007-0001.500012\n008 0000.25-001\n009 0000.25 0x1\n"
    result = fixed(text, declared={"name": "decimal(6,2)", "qty": "int"})
    assert result.rows[:2] == [("007", Decimal("-1.50"), 12), ("008", Decimal("0.25"), -1)]
    assert len(result.problems) == 1


@pytest.mark.parametrize("match", ["^T", "^(?=T)"])
def test_control_records_among_the_rows_are_not_rows(match):
    batch = ["H20240131".ljust(15), *LINES, "T0003001250".ljust(15)]
    controls = CONTROLS | {"trailer": CONTROLS["trailer"] | {"match": match}}
    result = fixed("\n".join(batch * 2), **controls)
    assert result.rows == [*ROWS, *[(None, None, None)] * 2, *ROWS]
    assert result.problems[0].startswith("line 5: the line matches source.trailer")
    loose = CONTROLS | {"header_record": CONTROLS["header_record"] | {"match": "."}}
    assert fixed("\n".join(batch), **loose).rows == ROWS


def test_padding_to_bytes_is_not_taken_for_a_trimmed_line(box):
    columns = "{id: {at: 1-3}, name: {at: 4-6}, note: {at: 7-9, required: false}}"
    box.feed("f", f"source: {{format: fixed}}\ncolumns: {columns}")
    box.drop("f/bytes.txt", "101é xyz\n102abcxyz\n")
    box.drop("f/trimmed.txt", "103é  xy\n104abc\n")
    box.lake("run", code=1)
    assert "padded it to that many bytes" in reasons(box)
    assert box.rows("f", "name", "note") == [("abc", None), ("é", "xy")]
