import random

import pytest

from lake_assets_tests.reading.support import read, read_all, refusal, source


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('id,e,note\n1,a,"big\n2,b,ok\n3,c,nail 5"\n', 2),
        ('id\te\tnote\r\n1\ta\tok\r\n2\tb\t"big\r\n3\tc\t5"\r\n', 3),
        ('who,note\nAnn,"big\nBob,nail 5"', 2),
        ('id,e,note\n1,"a,x\n2,b,5"\n', 2),
        ('id,e,note\n1,"Smith, J","big\n\n2,b\n3,c,5"\n', 2),
        ('id,e,note\n1,a,"\n2,b,"\n', 2),
        ('id, e, note\n1, a, "big\n2, b, 5"\n', 2),
        ('id,e,"note\n1,a,5"\n2,b,c\n', 1),
    ],
)
def test_a_quote_that_swallows_rows_is_refused(text, line, either_path):
    assert refusal(text).startswith(f"line {line} opens a quote that joins it")
    assert read(text, multiline=True).reading.unreadable is None


@pytest.mark.parametrize(
    "cell",
    [
        "12 Main St\nSpringfield, IL",
        "12 Main St\nSpringfield, IL, 62701",
        "Flat 2\n12 Main St,\nLondon",
        "High Street\nOslo,Norway",
        "Called.\n\nWants 1,000 more.\nSaid no.\nWill ring back.\nBye",
        '{\n  "a": 1,"b": 2\n}',
    ],
)
@pytest.mark.parametrize("row", ["1,{}", "1,x,{}", "1,{},x", "{},1"])
def test_ordinary_cells_of_several_lines_load(cell, row):
    names = ",".join("abc"[: row.count(",") + 1])
    quoted = '"' + cell.replace('"', '""') + '"'
    (loaded,) = read(f"{names}\n{row.format(quoted)}\n").rows
    assert cell in loaded


@pytest.mark.parametrize("seed", range(15))
def test_a_stray_quote_is_found_in_any_row_and_column(seed, either_path):
    chance = random.Random(seed)
    width, separator = chance.randint(2, 5), chance.choice(",;\t|")
    rows = [[str(n), *chance.choices(["a b", "7", "x"], k=width - 1)] for n in range(40)]
    first, last = sorted(chance.sample(range(40), 2))
    column = chance.randrange(width)
    rows[first][column] = '"' + rows[first][column]
    rows[last][chance.randrange(width)] += '"'
    text = "".join(separator.join(row) + "\n" for row in ["abcde"[:width], *rows])
    assert refusal(text).startswith(f"line {first + 2} opens a quote")


def test_only_the_file_with_the_quote_is_refused():
    texts = ["a,b\n1,x\n", 'a,b\n2,"x\n3,y"\n', 'a,b\n4,"x\ny"\n']
    found = read_all([source(text, id=id) for id, text in enumerate(texts)])
    assert (found[0].rows, found[2].rows) == ([(1, "x")], [(4, "x\ny")])
    assert found[1].reading.unreadable.startswith("line 2 ")
