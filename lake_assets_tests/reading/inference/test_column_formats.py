"""One column's `format`, `strip`, `scale` and `null_values`."""

import io
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from lake_assets.reading.settings import ColumnFormat
from lake_assets_tests.reading.support import read

MAY_6 = date(2024, 5, 6)


def column(cells, declared=None, **written):
    text = "id|v\n" + "".join(f"{at}|{cell}\n" for at, cell in enumerate(cells))
    types = {"v": declared} if declared else {}
    return read(text, delimiter="|", declared=types, formats={"v": ColumnFormat(**written)})


def test_scale_is_exact_with_every_sign(either_path):
    spellings = ["{}", "+{}", "{}+", " 000{} ", "-{}", "{}-", "({})", "-  {}"]
    draw = random.Random(1)
    numbers = [draw.randrange(10 ** draw.randint(1, 36)) for _ in range(16)]
    result = column([spellings[at % 8].format(n) for at, n in enumerate(numbers)], scale=3)
    signs = ["-" * (at % 8 > 3) for at in range(16)]
    assert result["v"] == [Decimal(f"{s}{n}e-3") for s, n in zip(signs, numbers, strict=True)]
    assert not result.problems


@pytest.mark.parametrize("kind", ["decimal(5,2)", "decimal(4,1)", "double"])
def test_a_value_that_scale_cannot_read_is_a_bad_row(kind):
    result = column(["1250", "12.50", "", "1e3", "9" * 39, "9" * 38], kind, scale=2)
    assert result["v"] == [12.5, *[None] * 5]
    assert len(result.problems) == 4
    assert "line 3: column v has" in result.problems[0]
    assert "2 implied decimals" in result.problems[0]


def test_strip_keeps_the_point_that_starts_a_number():
    cells = ["Rs.5", "Rs. 1.25", ".5", "Rs. .5", "-.25", "-Rs.7", ".75 Rs.", "(.5)", "10.5"]
    result = column(cells, "decimal(9,2)", strip="Rs.")
    assert result["v"] == [5, 1.25, 0.5, 0.5, -0.25, -7, 0.75, -0.5, 10.5]


def test_strip_keeps_signs(either_path):
    cells = ["£1,200.50", "-£5", "($7.25)", "£-1", "3 $", "£ -", "£", "4$-"]
    result = column(cells, "decimal(9,2)", strip="£$", null_values=("-",))
    assert result["v"] == [1200.5, -5, -7.25, -1, 3, None, None, -4]
    assert not result.problems
    assert column(["5%", "7%"], strip="%")["v"] == [5, 7]
    assert column(["*a*b*", "]^c"], strip="*]^")["v"] == ["a*b", "c"]


@pytest.mark.parametrize(
    ("date_format", "cell", "expected"),
    [
        ("yyyyMMdd", "20240506", MAY_6),
        ("yyyyMMdd", "2024-05-06", MAY_6),
        ("ddMMyy", "060524", MAY_6),
        ("MM/dd/yy", "5/6/24", MAY_6),
        ("ddMMMyyyy", "06MAY2024", MAY_6),
        ("yyyyMMddHHmmss", "20240506093000", datetime(2024, 5, 6, 9, 30, tzinfo=UTC)),
        ("yyyyMMdd'T'HHmmZ", "20240506T0930+0200", datetime(2024, 5, 6, 7, 30, tzinfo=UTC)),
        ("yyyyMMddHHmmss", "2024050612300", None),
        ("yyyyMMdd", "2024056", None),
        ("yyyyMMdd", "03/04/2024", None),
        ("dd/MM/yyyy", "03/04/24", None),
        ("dd/MM/yy", "1/21/19", None),
    ],
)
def test_format(date_format, cell, expected):
    result = column([cell, "00000000"], date_format=date_format, null_values=("00000000",))
    assert result["v"] == [expected, None]
    assert [date_format in problem for problem in result.problems] == [True] * (expected is None)


@pytest.mark.parametrize("writer", ["write_parquet", "write_excel", "write_ndjson"])
def test_cells_that_are_numbers_already_and_columns_from_folders(writer):
    frame = pl.DataFrame({"day": [6052024, 0], "cents": [-1250.0, -999.0], "note": ["0", "x"]})
    getattr(frame, writer)(buffer := io.BytesIO())
    formats = {
        "day": ColumnFormat(date_format="ddMMyyyy", null_values=("00000000",)),
        "cents": ColumnFormat(scale=2, strip="£", null_values=("-999",)),
        "sent": ColumnFormat(date_format="yyyyMMdd"),
    }
    if writer == "write_ndjson":
        buffer = io.BytesIO(
            b'{"day":"06052024","cents":-1250,"note":"0"}\n{"day":"00000000","cents":-999,"note":"x"}\n'
        )
    result = read(buffer.getvalue(), "f", formats=formats, partitions={"sent": "20240506"})
    assert result.rows == [(MAY_6, Decimal("-12.50"), "0", MAY_6), (None, None, "x", MAY_6)]
    assert not result.problems


def test_a_column_with_no_values_keeps_its_declared_type():
    assert column(["", ""], "date", date_format="yyyyMMdd")["v"] == [None, None]
    assert column(["", ""], "decimal(5,2)", scale=2, strip="$")["v"] == [None, None]
