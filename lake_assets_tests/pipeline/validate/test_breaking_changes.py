"""An edit that could change which rows are one, or which is newer, stops the feed."""

import pytest

from lake_assets_tests.backups import named_command

UPSERT = "load: upsert\nkey: id\n"
BY_TIME = UPSERT + "order_by: at\n"
HEADERLESS = UPSERT + "source: {header: false}\n"
# The feed before and after, the file before and after, and the values in the end.
STOPPING = {
    "another header": (
        UPSERT + "columns: {id: {from: a}}\ndrift: ignore",
        UPSERT + "columns: {id: {from: b}}\ndrift: ignore",
        "a,b,v\n1,7,a",
        "a,b,v\n1,7,b",
        "b",
    ),
    "the name": (
        UPSERT + "source: {name: '(?P<id>c)'}",
        UPSERT + "source: {name: '(?P<id>cs)'}",
        "v\na",
        "v\nb",
        "b",
    ),
    "type": (
        UPSERT + "columns: {id: int}",
        UPSERT + "columns: {id: string}",
        "id,v\n007,a",
        "id,v\n007,b",
        "b",
    ),
    "no type": (
        UPSERT + "columns: {id: int}",
        UPSERT + "drift: evolve",
        "id,v\n007,a",
        "id,v\n007,b",
        "b",
    ),
    "derive": (
        UPSERT + "derive: {id: upper(n)}",
        UPSERT + "derive: {id: lower(n)}",
        "n,v\nx,a",
        "n,v\nx,b",
        "b",
    ),
    "input of a derive": (
        UPSERT + "derive: {m: upper(n), id: trim(m)}",
        UPSERT + "derive: {m: lower(n), id: trim(m)}",
        "n,v\nx,a",
        "n,v\nx,b",
        "b",
    ),
    "order as text": (
        BY_TIME,
        BY_TIME + "columns: {at: string}",
        "id,at,v\n1,9,a",
        "id,at,v\n1,10,b",
        "a",
    ),
    "day and month": (
        BY_TIME + "source: {date_format: MM/dd/yyyy}",
        BY_TIME + "source: {date_format: dd/MM/yyyy}",
        "id,at,v\n1,09/01/2024,a",
        "id,at,v\n1,02/03/2024,b",
        "b",
    ),
    "zone": (
        BY_TIME,
        BY_TIME + "source: {timezone: Asia/Tokyo}",
        "id,at,v\n1,2024-01-01 10:00:00,a",
        "id,at,v\n1,2024-01-01 11:00:00,b",
        "b",
    ),
    "decimal mark": (
        BY_TIME + "columns: {at: double}\nsource: {decimal: '.'}",
        BY_TIME + "columns: {at: double}\nsource: {decimal: ','}",
        "id;at;v\n1;1,500;a",
        "id;at;v\n1;2,500;b",
        "b",
    ),
    "scale": (
        BY_TIME + "columns: {at: double}",
        BY_TIME + "columns: {at: {type: double, scale: 2}}",
        "id,at,v\n1,100,a",
        "id,at,v\n1,200,b",
        "b",
    ),
    "own format": (
        BY_TIME + "columns: {at: {format: MMddyyyy}}",
        BY_TIME + "columns: {at: {format: ddMMyyyy}}",
        "id,at,v\n1,09012024,a",
        "id,at,v\n1,02032024,b",
        "b",
    ),
    "strip": (UPSERT, UPSERT + "columns: {id: {strip: '*'}}", "id,v\n*k,a", "id,v\n*k,b", "b"),
    "encoding": (UPSERT + "source: {encoding: cp1252}", UPSERT, "id,v\né,a", "id,v\né,b", "b"),
    "position": (
        HEADERLESS + "columns: {id: string, v: string}",
        HEADERLESS + "columns: {v: string, id: string}",
        "a,k",
        "b,k",
        "b",
    ),
}


def load_then_edit(box, before, after, first, second):
    box.feed("f", before)
    box.drop("f/1.csv", first + "\n")
    box.lake("run")
    box.feed("f", after)
    box.drop("f/2.csv", second + "\n")


@pytest.mark.parametrize("edit", STOPPING)
def test_it_stops_until_it_is_rebuilt(box, edit):
    *case, value = STOPPING[edit]
    load_then_edit(box, *case)
    assert named_command(box.lake("run", code=2)) == ["rebuild", "f"]
    box.lake("rebuild", "f")
    assert box.rows("f", "v") == [(value,)]


@pytest.mark.parametrize(
    "edit",
    [
        "columns: {id: string, at: int, v: string}",
        "columns: {at: 'decimal(20,2)'}",
        "derive: {w: upper(v)}",
        "columns: {id: {strip: '*'}, at: {null_values: ['?']}}",
        "source: {encoding: cp1252, null_values: [NA], decimal: ','}",
        "source: {date_format: dd/MM/yyyy, timezone: Asia/Tokyo}",
    ],
)
def test_an_edit_that_reads_loaded_keys_alike_does_not(box, edit):
    load_then_edit(box, BY_TIME, BY_TIME + edit, "id,at,v\nx,9,é", "id,at,v\nx,10,b")
    box.lake("run")
    assert box.rows("f", "v") == [("b",)]


def test_a_loaded_key_that_would_now_be_null_stops_it(box):
    load_then_edit(box, UPSERT, UPSERT + "source: {null_values: [NA]}", "id\nNA", "id\nDE")
    assert "source.null_values" in box.lake("run", code=2).stderr


def test_rows_can_be_kept_when_it_is_the_sender_who_changed(box):
    before, after = (f"{BY_TIME}source: {{date_format: {f}/yyyy}}" for f in ("MM/dd", "dd/MM"))
    load_then_edit(box, before, after, "id,at,v\n1,01/25/2024,a", "id,at,v\n1,26/01/2024,b")
    assert "--keep-rows" in box.lake("run", code=2).stderr
    box.lake("rebuild", "f", "--keep-rows")
    assert box.rows("f", "v") == [("b",)]
    box.feed("f", after + "\nderive: {id: id + 1}")
    box.lake("rebuild", "f", "--keep-rows", code=2)
