import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from lake_assets.config.read_options import ReadOptions
from lake_assets.reading import limits
from lake_assets.reading.inference import column_stats
from lake_assets_tests.reading.support import read, read_all, refusal, source


def table(cells):
    return "id,v\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells))


def at(*parts):
    return datetime(*parts, tzinfo=UTC)


FOUND = [
    (["1", "-20", "0", ""], "bigint", [1, -20, 0, None]),
    ([" 1", "2 ", " "], "bigint", [1, 2, None]),
    (["9223372036854775807", "-9223372036854775808"], "bigint", [2**63 - 1, -(2**63)]),
    (["12.50", "3", "-.5", "+1.5", "1.5E+3", "1e-2"], "double", [12.5, 3, -0.5, 1.5, 1500, 0.01]),
    (["0.30000000000000004", "1.234"], "double", [0.30000000000000004, 1.234]),
    (["1,234.50", "2,000", "1,23,456"], "double", [1234.5, 2000, 123456]),
    (["1.234,5", "2,25", "1 000,5", "3.000"], "double", [1234.5, 2.25, 1000.5, 3000]),
    (["1,234,567", "1,234", "−5"], "bigint", [1234567, 1234, -5]),
    (["9223372036854775808", "1"], "decimal(19,0)", [Decimal(2**63), 1]),
    (["9007199254740993", "0.5"], "decimal(20,1)", [9007199254740993, Decimal("0.5")]),
    (["0.1234567890123456789"], "decimal(38,19)", [Decimal("0.1234567890123456789")]),
    (["(7.75)", "1,000.50-", "(3)"], "double", [-7.75, -1000.5, -3]),
    (["true", "FALSE"], "boolean", [True, False]),
    (["2024-02-29", "2024/3/1"], "date", [date(2024, 2, 29), date(2024, 3, 1)]),
    (["03/04/2024", "25/04/2024"], "date", [date(2024, 4, 3), date(2024, 4, 25)]),
    (["03/04/2024", "4/25/2024"], "date", [date(2024, 3, 4), date(2024, 4, 25)]),
    (["2 Jan 2024", "January 2nd, 2024", "02-JAN-2024"], "date", [date(2024, 1, 2)] * 3),
    (
        ["2024-01-02 03:04:05", "9999-12-31"],
        "timestamp",
        [at(2024, 1, 2, 3, 4, 5), at(9999, 12, 31)],
    ),
    (["2024-01-02T03:04:05.120+02:00"], "timestamp", [at(2024, 1, 2, 1, 4, 5, 120000)]),
    (["2024-01-02T03:04:05.123456000Z"], "timestamp", [at(2024, 1, 2, 3, 4, 5, 123456)]),
    (["2024-01-02T03:04:05.123Z"], "timestamp", [at(2024, 1, 2, 3, 4, 5, 123000)]),
    (["2024-01-02 03:04:05-0330"], "timestamp", [at(2024, 1, 2, 6, 34, 5)]),
    (
        ["25.01.2024 10:30:05", "2.3.2024 1:00:00"],
        "timestamp",
        [at(2024, 1, 25, 10, 30, 5), at(2024, 3, 2, 1)],
    ),
    (
        ["1/25/2024 12:30 AM", "1/2/2024 1:05 PM"],
        "timestamp",
        [at(2024, 1, 25, 0, 30), at(2024, 1, 2, 13, 5)],
    ),
]
TEXT = [
    ["007", "12"], ["+4712345678"],
    ["+47", "+46"], ["12E3"], ["(47)"], ["555 123 456"], ["192.168.100.200"],
    ["1" * 40], ["1e999", "1.5"], ["NaN"], ["1.5", "1,5"], ["yes", "no"], ["1", "true"], ["x", ""],
    ["2024-02-30"], ["25/01/2024", "01/25/2024"], ["2024-01-02 03:04:05.1234567"], ["1.2.10"],
    ["2024-01-02 23:59:59", "2024-01-02 23:59:60"], ["03/04/2024", "soon"], ["1,234", "tbd"],
]  # fmt: skip


@pytest.mark.parametrize(("cells", "kind", "values"), FOUND)
def test_values_show_their_type(cells, kind, values):
    result = read(table(cells))
    assert (result.types["v"], result["v"], result.problems) == (kind, values, [])


@pytest.mark.parametrize("cells", TEXT)
def test_what_a_type_would_alter_stays_text(cells):
    assert read(table(cells))["v"] == cells


@pytest.mark.parametrize(
    ("cells", "agreed", "kind", "read_as", "values"),
    [
        (["1", "2"], "double", "double", "double", [1.0, 2.0]),
        (["1", "2.50"], "decimal(5,2)", "decimal(5,2)", "decimal(5,2)", [1, Decimal("2.5")]),
        (["2.505"], "decimal(18,2)", "decimal(19,3)", "decimal(19,3)", [Decimal("2.505")]),
        (["3.0", "1.5e3"], "bigint", "bigint", "bigint", [3, 1500]),
        (["3.5"], "bigint", "double", "double", [3.5]),
        (["007"], "bigint", "string", "string", ["007"]),
        (["+4712345678"], "bigint", "string", "string", ["+4712345678"]),
        (["300"], "tinyint", "bigint", "bigint", [300]),
        (["0.1234567891"], "float", "double", "double", [0.1234567891]),
        (["9007199254740993"], "double", "bigint", "string", ["9007199254740993"]),
        (["1.50", "03/04/2024"], "string", "string", "string", ["1.50", "03/04/2024"]),
        (["2024-01-02"], "timestamp", "timestamp", "timestamp", [at(2024, 1, 2)]),
        (["2024-01-02 00:00:00"], "date", "date", "date", [date(2024, 1, 2)]),
        (["2024-01-02 01:00"], "date", "timestamp", "timestamp", [at(2024, 1, 2, 1)]),
        (["1.50"], "date", "double", "string", ["1.50"]),
    ],
)
def test_the_agreed_type_is_kept_while_values_fit(
    cells, agreed, kind, read_as, values, either_path
):
    result = read(table(cells), agreed={"v": agreed})
    assert (result.types["v"], result.reading.read_as["v"], result["v"]) == (kind, read_as, values)


def test_digits_and_blank_columns_are_marked(either_path):
    text = "zip,code,word,none,due,rate\n" + "01,1,1,,,\n" * 30 + "12,2,x,,,\n"
    result = read(
        text, agreed={"code": "string", "word": "string", "due": "date"}, declared={"rate": "int"}
    )
    assert [(c.type, c.digits, c.blank) for c in result.reading.columns] == [
        ("string", True, False),
        ("string", True, False),
        ("string", False, False),
        ("string", False, True),
        ("date", False, True),
        ("int", False, True),
    ]


@pytest.mark.parametrize(
    ("kind", "good", "values", "bad"),
    [
        ("bigint", ["007", "3.0", "+5", ""], [7, 3, 5, None], ["3.5", "x", "1" * 20, "NaN"]),
        ("tinyint", ["-128"], [-128], ["128"]),
        ("decimal(4,2)", ["1.5", "1.500"], [Decimal("1.5")] * 2, ["1.239", "100", "1e-3"]),
        ("double", ["1.5", "1e3"], [1.5, 1000], ["9007199254740993", "1e999"]),
        ("float", ["0.5"], [0.5], ["0.1234567891"]),
        ("boolean", ["Y", "0", "True"], [True, False, True], ["2"]),
        (
            "date",
            ["2024-01-02"],
            [date(2024, 1, 2)],
            ["24-01-02", "2024-01-02 10:00:00", "0000-00-00"],
        ),
        ("timestamp", ["2024-01-02"], [at(2024, 1, 2)], ["2024-01-02 10:00:00.0000001"]),
        ("array<bigint>", ["[1, 2]", "[]"], [[1, 2], []], ["[1.5]", "["]),
    ],
)
def test_a_declared_type_is_a_cast(kind, good, values, bad, either_path):
    result = read(table(good + bad), declared={"v": kind})
    assert result["v"] == values + [None] * len(bad)
    assert result["id"] == list(range(len(good + bad)))
    assert len(result.problems) == len(bad)
    assert result.problems[0].startswith(f"line {len(good) + 2}: column v has ")
    assert result.problems[0].endswith(f"which is not {kind}")


def test_problems_show_only_harmless_cells():
    text = table(["tbd", "123-45-6789", "bo@x.org", "Z" * 50])
    assert [p.split(" has ")[1] for p in read(text, declared={"v": "int"}).problems] == [
        "`tbd`, which is not int",
        "a value shaped like `999-99-9999`, which is not int",
        "a value shaped like `aa@a.aaa`, which is not int",
        f"a value shaped like `{'a' * 24}...`, which is not int",
    ]
    assert "tbd" not in read(text, declared={"v": "int"}, secretive=True).problems[0]


@pytest.mark.parametrize(
    ("cell", "setting", "value"),
    [
        ("03/04/2024", {"date_format": "dd/MM/yyyy"}, date(2024, 4, 3)),
        ("03.04.2024", {"date_format": "%m/%d/%Y"}, date(2024, 3, 4)),
        ("03/04/2024 10:30", {"date_format": "dd/mm/yyyy"}, at(2024, 4, 3, 10, 30)),
        ("25/04/24", {"date_format": "dd/MM/yy"}, date(2024, 4, 25)),
        ("1,234", {"decimal": ","}, 1.234),
        ("1,234", {"decimal": "."}, 1234),
    ],
)
def test_ambiguity_is_refused_until_a_setting_settles_it(cell, setting, value, either_path):
    text = table(["", cell])
    message = refusal(text)
    assert "column v, line 3" in message
    assert f"source.{next(iter(setting))}" in message
    assert read(text, **setting)["v"] == [None, value]
    assert read(text, declared={"v": "string"})["v"] == ["", cell]


def test_a_point_is_in_doubt_beside_decimal_commas():
    assert "source.decimal" in refusal("price;units\n1,5;1.234\n")
    assert read("price;units\n1,5;1.234\n", decimal=",").rows == [(1.5, 1234)]


def test_a_date_format_can_be_all_digits_or_carry_a_clock():
    assert read("day,n\n20240102,12345678\n", date_format="yyyyMMdd").rows == [
        (date(2024, 1, 2), 12345678)
    ]
    assert read(table(["2024-02-01"]), date_format="yyyy-dd-MM")["v"] == [date(2024, 1, 2)]
    result = read(table(["02.01.2024 10.30.05"]), date_format="dd.MM.yyyy HH.mm.ss")
    assert result["v"] == [at(2024, 1, 2, 10, 30, 5)]


@pytest.mark.parametrize("text", ["dd/MM", "%Q/%m/%Y", "qq-MM-yyyy"])
def test_a_wrong_date_format_is_a_configuration_error(text):
    with pytest.raises(ValueError, match="date format"):
        ReadOptions(date_format=text)


def test_local_times_take_the_zone():
    cells = ["2024-07-01 12:00:00", "2024-01-01 12:00", "2024-01-01 12:00:00Z"]
    assert [v.hour for v in read(table(cells), timezone="Europe/Oslo")["v"]] == [10, 11, 12]
    skipped = read(table(["2024-03-31 02:30:00"]), timezone="Europe/Oslo")
    assert (skipped.types["v"], list(skipped["v"])) == ("timestamp", [None])


@pytest.mark.parametrize(
    ("usual", "last", "kind", "first_value"),
    [
        ("1", "2.5", "double", 1.0),
        ("1", "007", "string", "1"),
        ("1.50", "x", "string", "1.50"),
        ("1.5", "0.12345678901234567891", "decimal(38,20)", Decimal("1.5")),
        ("", "7", "bigint", None),
        ("03/04/2024", "04/25/2024", "date", date(2024, 3, 4)),
        ("1.234", "2,5", "double", 1234.0),
        ("2024-01-02", "2024-01-02 10:00:00", "timestamp", at(2024, 1, 2)),
    ],
)
def test_the_last_value_counts(usual, last, kind, first_value, tiny_blocks):
    result = read(table([usual] * 60 + [last]))
    assert (result.types["v"], result["v"][0]) == (kind, first_value)
    assert result["_row"] == list(range(1, 62))


def test_a_settled_order_holds_for_later_blocks(tiny_blocks):
    cells = ["25/04/2024 10:30"] + ["03/04/2024 11:00"] * 30
    assert read(table(cells))["v"][-1] == at(2024, 4, 3, 11)
    assert read(table([*cells, "04/25/2024 11:00"])).types["v"] == "string"


def test_types_do_not_depend_on_blocks_or_neighbours(monkeypatch):
    chance = random.Random(4)
    pools = [cells for cells, *_ in FOUND] + TEXT + [["03/04/2024"], ["1,234"], ["1.234"], [""]]
    kinds = ["bigint", "double", "string", "date", "timestamp", "decimal(12,2)", "boolean"]
    for _ in range(4):
        texts = []
        for _ in range(12):
            usual, rare = chance.choice(pools), chance.choice(pools)
            texts.append(table([usual[0]] * 8 + usual + rare * chance.randrange(2)))
        inputs = [source(text, id=n) for n, text in enumerate(texts)]
        expected = {chance.choice(["agreed", "declared", "aliases"]): {"v": chance.choice(kinds)}}
        alone = {each.id: read_all([each], **expected)[each.id] for each in inputs}
        with monkeypatch.context() as patch:
            patch.setattr(column_stats, "_FEW_CELLS", 0)
            together = read_all(inputs, **expected)
            for name in ("BLOCK_BYTES", "SAMPLE_BYTES", "PIECE_BYTES", "SMALL_FILE_BYTES"):
                patch.setattr(limits, name, 64)
            in_blocks = read_all(inputs, **expected)
        for id, result in alone.items():
            for other in (together[id], in_blocks[id]):
                assert other.reading == result.reading, texts[id]
                assert other.frame.equals(result.frame), texts[id]


@pytest.mark.parametrize("usual", ["12", "12.5"])
def test_judging_a_column_as_a_whole_changes_nothing(usual, tiny_blocks, monkeypatch):
    chance = random.Random(usual)
    cells = ["007", "-07.5", "+4", "5.", ".5", "-.5", "1e3", "1E400", "1e-400", "NaN", "-inf", "-0"]
    cells += ["0.10000000000000001", "9007199254740993", "9" * 19, " 1", "1\n", "1.234", "0", "0.5"]
    cells += ["".join(chance.choices("0019.-+e", k=chance.randint(1, 4))) for _ in range(25)]
    for cell in cells:
        # At each place in a block of its own, so that only the quick casts could vouch for it.
        text = table([usual] * chance.randrange(30, 45) + [cell] + [usual] * chance.randrange(2))
        one_by_one = read(text)
        with monkeypatch.context() as patch:
            patch.setattr(limits, "MANY_CELLS", 1)
            as_a_whole = read(text)
        assert as_a_whole.reading == one_by_one.reading, cell
        assert as_a_whole.frame.equals(one_by_one.frame), cell
