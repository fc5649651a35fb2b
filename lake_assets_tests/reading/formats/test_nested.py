"""JSON and XML records, maps, keys in several cases, and Avro."""

import gzip
import io
import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lake_assets.reading import limits
from lake_assets_tests.advice import settings_in
from lake_assets_tests.reading.support import read, refusal

ORDERS = [
    {"lines": [{"sku": "a", "qty": 1}, {"sku": "b", "qty": 2}], "orderId": 7},
    {"orderId": 8, "lines": []},
    {"lines": [{"sku": "c", "qty": 3}]},
    {"orderId": 9, "lines": {"sku": "d", "qty": 4}},
]
LINES = [(7, "x", "a", 1), (7, "x", "b", 2), (None, "x", "c", 3), (9, "x", "d", 4)]
XML = """<?xml version="1.0"?>
<export xmlns="urn:a" xmlns:b="urn:b" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
  <orders>
    <order id="7"><price unit="EUR">5</price><tag>a</tag><tag>b</tag><name>A &amp; B</name>
      <b:name><![CDATA[<x>]]></b:name></order>
    <order id="8"><price>6</price><tag>c</tag><name xsi:nil="true"/></order>
  </orders>
  <batch>x</batch>
</export>"""


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def sparse(rows, keys=1000):
    draw = random.Random(1)
    return [{f"A-{draw.randrange(keys)}": n for n in range(row % 4)} for row in range(rows)]


@pytest.mark.parametrize("indent", [None, 1])
def test_a_path_passes_through_lists_and_carries_fields_from_either_side(indent):
    text = json.dumps({"data": {"orders": ORDERS}, "meta": {"batch": "x"}}, indent=indent)
    result = read(text, "a.json", records="data.orders.lines", carry=["order_id", "meta.batch"])
    assert list(result.types) == ["order_id", "meta_batch", "sku", "qty"]
    assert result.rows == LINES


def test_a_document_reads_the_same_wherever_its_pieces_end(monkeypatch):
    text = json.dumps({"rate": 12.5e30, "orders": ORDERS, "batch": "x"}, indent=1)
    monkeypatch.setattr(limits, "SAMPLE_BYTES", 1)
    for size in range(4, 16):
        monkeypatch.setattr(limits, "PIECE_BYTES", size)
        assert (
            read(text, "a.json", records="orders.lines", carry=["orderId", "batch"]).rows == LINES
        )


def test_each_line_of_json_lines_may_hold_records():
    result = read(json_lines(ORDERS) + "{broken\n", "a.jsonl", records="lines", carry="order_id")
    assert result["order_id"] == [7, 7, None, 9, None]
    assert result.problems == ["line 5: it is not valid JSON"]


@pytest.mark.parametrize(
    ("text", "path", "rows"),
    [
        ('{"data":[{"a":1},{"a":2}]}', "data", 2),
        ('{"request_id":5,"results":[{"a":1},{"a":2}]}', "results", 2),
        ('{"data":[{"a":1}]}\n{"data":[{"a":2}]}\n', "data", 2),
        ('{\n"n":1,"body":{"Line Items":[{"a":1}]}}', "body.line_items", 1),
        ('{"data":[\n{"a":1}\n]}', "data", 1),
        ('{"data":[],"next":null}', "data", 0),
        (json.dumps({"n": 1, "rows": [{"a": "x" * 999}] * 1100}), "rows", 1100),
        (XML, "export.orders.order", 2),
        ("<rows><row><a>1</a></row></rows>", "rows.row", 1),
        ("<rows>" + f'<row a="{"x" * 999}"/>' * 1100 + "</rows>", "rows.row", 1100),
    ],
    ids=range(10),
)
def test_wrapped_rows_are_held_with_the_path_that_reads_them(text, path, rows):
    assert read(text, "a.txt").reading.advice == {"records": path}
    assert len(read(text, "a.txt", records=path).rows) == rows


@pytest.mark.parametrize(
    "text",
    [
        '{"order_id":1,"lines":[{"a":1},{"a":2}]}',
        '<order id="1"><line a="1"/><line a="2"/></order>',
        '<r><head by="x"/><sale a="1"/><refund a="3"/><sale a="2"/></r>',
    ],
)
def test_where_either_may_be_the_row_both_are_offered(text):
    assert not read(text, "a.txt").reading.advice
    paths = [path for _, path in settings_in(refusal(text, "a.txt"))]
    assert [len(read(text, "a.txt", records=path).rows) for path in paths] == [2, 1]


@pytest.mark.parametrize(
    "text",
    [
        '{"u1":{"n":"a"},"u2":{"n":"b","tags":[{"t":1}]}}',
        '{"ok":true,"data":{"GB":{"n":1},"FR":{"n":2}}}',
        '{"sku":{"0":"a","1":"b"},"qty":{"0":3,"1":4}}',
    ],
)
def test_an_object_keyed_by_ids_is_held(text):
    message = refusal(text, "a.json")
    assert "keyed by ids" in message
    [(_, path)] = settings_in(message)
    assert len(read(text, "a.json", records=path).rows) == 1


def test_a_record_of_like_objects_is_one_row():
    text = '{"billing":{"city":"a"},"shipping":{"city":"b"}}'
    assert read(text, "a.json").rows == [({"city": "a"}, {"city": "b"})]


def test_rows_written_as_lists_are_held():
    text = '{"columns":["a"],"data":[[1],[2]]}'
    [(_, path)] = settings_in(refusal(text, "a.json"))
    assert read(text, "a.json", records=path).rows == [(["a"], [[1], [2]])]


def test_a_feed_that_has_the_list_as_a_column_goes_on_loading_it():
    agreed = {"data": "array<struct<a:bigint>>"}
    assert read('{"data":[{"a":1}]}', "a.json", agreed=agreed).rows == [([{"a": 1}],)]


@pytest.mark.parametrize(
    "text",
    ['{"id":0,"orders":[{"id":1,"lines":[{"a":2}]}]}', '{"orders":[{"id":1,"lines":[{"id":2}]}]}'],
)
def test_a_carried_name_that_two_records_have_is_held_with_its_full_name(text):
    [(_, carry)] = settings_in(refusal(text, "a.json", records="orders.lines", carry="id"))
    result = read(text, "a.json", records="orders.lines", carry=carry)
    assert (result.rows, next(iter(result.types))) == ([(1, 2)], "orders_id")


@pytest.mark.parametrize("text", ['{"data":[{"a":1}]}', '<r><data a="1"/></r>'])
def test_a_mistyped_name_is_held(text):
    assert "check source.records" in refusal(text, "a.txt", records="dta")
    assert "check source.carry" in refusal(text, "a.txt", records="data", carry="b")
    assert "cut short" in refusal(text[:-2], "a.txt", records="data")


def test_xml_has_attributes_namespaces_and_repeated_elements():
    result = read(gzip.compress(XML.encode()), "a.xml.gz", records="orders.order", carry="batch")
    assert list(result.types) == ["batch", "id", "price", "tag", "name", "b_name"]
    assert result.rows == [
        ("x", 7, {"unit": "EUR", "value": "5"}, ["a", "b"], "A & B", "<x>"),
        ("x", 8, {"unit": None, "value": "6"}, ["c"], None, None),
    ]
    assert result["_line"] == [4, 6]


def test_xml_follows_the_types_that_the_feed_has():
    known = {"agreed": {"tag": "array<string>"}, "declared": {"p": "struct<value:decimal(5,2)>"}}
    result = read("<r><o><tag>a</tag><p>1.50</p></o></r>", "a.xml", records="o", **known)
    assert result.rows == [(["a"], {"value": Decimal("1.50")})]
    assert read("<r><made>1</made><os/></r>", "a.xml", records="os.o").rows == []


@pytest.mark.parametrize(
    ("name", "word"), [("ISO-8859-1", "blå"), ("Shift_JIS", "日本"), ("UTF-16", "blå")]
)
def test_xml_is_read_in_its_declared_encoding(name, word):
    text = f'<?xml version="1.0" encoding="{name}"?><r><o a="{word}"/></r>'
    assert read(text.encode(name), "a.dat", records="o").rows == [(word,)]


@pytest.mark.parametrize("records", [None, "o"])
def test_xml_entities_are_refused(tmp_path, records):
    (own := tmp_path / "own.txt").write_text("hidden")
    text = f'<!DOCTYPE r [<!ENTITY e SYSTEM "{own.as_uri()}">]><r><o><a>&e;</a></o></r>'
    assert "DOCTYPE" in refusal(text, "a.xml", records=records)
    assert "undefined entity" in refusal("<r><o>&e;</o></r>", "a.xml", records=records)


def test_a_header_in_angle_brackets_is_not_xml():
    assert read("<TICKER>,<VOL>\na,1\n", "a.txt").rows == [("a", 1)]


def test_many_sparse_keys_are_a_map_in_every_batch(monkeypatch):
    monkeypatch.setattr(limits, "JSON_RECORDS", 200)
    maps = [*sparse(400), None, {"A-1": 0.5}]
    result = read(json_lines({"id": 1, "by_sku": each} for each in maps), "a.jsonl")
    assert result.types["by_sku"] == "map<string,double>"
    assert result["by_sku"] == maps


def test_a_known_type_decides_between_map_and_struct():
    text = json_lines({"m": each} for each in sparse(200, keys=50))
    assert read(text, "a.jsonl", agreed={"m": "struct<a_1:bigint>"}).types["m"].startswith("struct")
    small = read('{"m":{"A-1":2}}\n{"m":{}}\n', "a.jsonl", declared={"m": "map<string,int>"})
    assert small["m"] == [{"A-1": 2}, {}]


@pytest.mark.parametrize("repeats", [1, 2000])
def test_a_key_whose_case_varies_by_row_is_one_column(repeats):
    rows = [{"userId": 1, "o": {"A": 1}}, {"userid": 2, "o": {"a": 2}}, {"user_id": 3, "O": None}]
    result = read(json_lines(rows * repeats), "a.jsonl")
    assert result.types == {"user_id": "bigint", "o": "struct<a:bigint>"}
    assert result.rows == [(1, {"a": 1}), (2, {"a": 2}), (3, None)] * repeats


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), store_schema=False)
    return buffer.getvalue()


def test_a_parquet_map_is_a_list_only_where_it_must_be():
    kind, entries = pa.map_(pa.int32(), pa.int64()), "array<struct<key:int,value:bigint>>"
    data = parquet(m=pa.array([[(1, 2)], [], None], kind))
    assert read(data)["m"] == [{"1": 2}, {}, None]
    assert read(data, agreed={"m": entries})["m"] == [[{"key": 1, "value": 2}], [], None]
    assert read(parquet(m=pa.array([[(1, 2), (1, 3)]], kind))).types == {"m": entries}


def test_an_unknown_logical_type_is_read_as_its_physical_type(box):
    string, unknown = b"\x25\x00\x4c\x1c\x00\x00", b"\x6c\x0c\xfe\x01\x00\x00"
    data = parquet(u=["x"]).replace(string, unknown)
    assert read(data).rows == [(b"x",)]
    path = box.drop("f/a.parquet", data)
    box.lake("check", str(path), "--rules", 'Rules = [ ColumnNamesMatchPattern "u" ]')


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


NOON = datetime(2024, 5, 6, 12, tzinfo=UTC)
NODE = {"type": "record", "name": "Node", "fields": [{"name": "Next", "type": ["null", "Node"]}]}
AVRO = [  # schema, value written, type, value read
    ("int", 1, "int", 1),
    ("float", 0.5, "float", 0.5),
    ("string", "007", "string", "007"),
    ({"type": "fixed", "name": "Two", "size": 2}, b"ab", "binary", b"ab"),
    ({"type": "enum", "name": "Size", "symbols": ["S"]}, "S", "string", "S"),
    (logical("int", "date"), date(2024, 5, 6), "date", date(2024, 5, 6)),
    (logical("int", "time-millis"), time(1, 2), "string", "01:02:00"),
    (logical("long", "timestamp-millis"), NOON, "timestamp", NOON),
    (logical("long", "timestamp-nanos"), int(NOON.timestamp()) * 10**9, "timestamp", NOON),
    (logical("long", "local-timestamp-micros"), datetime(2024, 5, 6, 14), "timestamp", NOON),
    (logical("long", "unheard-of"), 5, "bigint", 5),
    (logical("string", "uuid"), uuid.UUID(int=1), "string", str(uuid.UUID(int=1))),
    (logical("bytes", "decimal", precision=5, scale=2), Decimal("1.5"), "decimal(5,2)", 1.5),
    (logical("bytes", "decimal", precision=50), Decimal(10**45), "string", str(10**45)),
    ({"type": "array", "items": "long"}, [1], "array<bigint>", [1]),
    ({"type": "map", "values": "long"}, {"A-1": 2}, "map<string,bigint>", {"A-1": 2}),
    (NODE, {"Next": None}, "struct<next:string>", {"next": None}),
]


def avro(fields, records, codec="null"):
    schema = {"type": "record", "name": "Row", "fields": fields}
    fastavro.writer(buffer := io.BytesIO(), schema, records, codec)
    return buffer.getvalue()


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"])
def test_avro_keeps_its_types(codec):
    fields = [{"name": f"c{n}", "type": ["null", case[0]]} for n, case in enumerate(AVRO)]
    data = avro(fields, [{f"c{n}": case[1] for n, case in enumerate(AVRO)}, {}], codec)
    result = read(data, "a.bin", timezone="Europe/Oslo")
    assert list(result.types.values()) == [case[2] for case in AVRO]
    assert result.rows == [tuple(case[3] for case in AVRO), (None,) * len(AVRO)]
    header_end = data.index(data[-16:]) + 16
    assert read(data[:header_end], "a.bin").reading.rows == 0
    for end in (10, header_end + 1, header_end + 9, len(data) - 1):
        assert "cut short" in refusal(data[:end], "a.bin")


def test_an_avro_union_of_several_kinds_is_text():
    fields = [{"name": "a", "type": ["long", "string"]}, {"name": "b", "type": ["int", "long"]}]
    data = avro(fields, [{"a": 1, "b": 1}, {"a": "x", "b": 2**40}])
    assert read(data, "a.avro").rows == [("1", 1), ("x", 2**40)]
