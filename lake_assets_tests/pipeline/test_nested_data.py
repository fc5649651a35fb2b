"""Masks on nested fields, maps and wrapped records, from the landing folder to the tables."""

import json

import pytest

from lake_assets.schema.ddl import create_table
from lake_assets_tests.advice import follow_advice

EMAIL = "ada@example.com"
ROW = {"id": 1, "customer": {"id": 5, "email": EMAIL}, "people": [{"n": 1, "dob": "1980-02-03"}]}
MASKS = "mask: {customer.email: domain, people.dob: year}\n"


def send(box, name, *rows):
    box.drop(f"f/{name}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return box.catch_up("f")[f"{name}.jsonl"]


def reasons(delivery):
    return " ".join(reason.message for reason in delivery.reasons)


def test_the_advice_names_each_field_and_masking_them_loads_the_rest(box):
    box.feed("f")
    held = reasons(send(box, "a", ROW, {"id": 2, "people": []}))
    assert "`customer.email: hash`" in held and "`people.dob: year`" in held
    box.feed("f", MASKS)
    box.lake("retry", "f")
    assert box.rows("f", "customer", "people") == [
        (None, []),
        ({"id": 5, "email": "example.com"}, [{"n": 1, "dob": 1980}]),
    ]
    assert not box.files_holding(EMAIL, "1980-02-03")


def test_a_drafted_feed_masks_the_fields(box):
    path = box.drop("f/a.jsonl", json.dumps(ROW))
    box.lake("add", "f", str(path))
    box.lake("run")
    [(customer,)] = box.rows("f", "customer")
    assert (customer["id"], len(customer["email"])) == (5, 64)


@pytest.mark.parametrize(
    ("customer", "why"),
    [
        ({"id": 5, "called": "Lovelace"}, "masked field customer.name is missing"),
        ('{"name": "Lovelace"}', "customer is not a struct"),
    ],
)
def test_a_field_that_no_mask_reaches_holds_its_file(box, customer, why):
    box.feed("f", "mask: {customer.name: redact}")
    assert why in reasons(send(box, "a", {"customer": customer}))
    assert not box.files_holding("Lovelace")


def test_a_masked_field_that_is_renamed_later_holds_its_file(box):
    box.feed("f", "mask: {customer.name: redact}\ndrift: evolve")
    send(box, "a", {"customer": {"id": 1, "name": "Byron"}})
    assert not send(box, "b", {"customer": {"id": 2}}).reasons
    assert "customer.called" in reasons(send(box, "c", {"customer": {"called": "Lovelace"}}))
    assert not box.files_holding("Lovelace", "Byron")


def test_a_derived_column_that_lacks_the_masked_field_holds_its_file(box):
    box.feed("f", "derive: {c: upper(a)}\nmask: {c.name: redact}")
    assert "c is not a struct" in reasons(send(box, "a", {"a": "x"}))


@pytest.mark.parametrize("sql", ["customer.email", "to_json(customer)", "Customer['email']"])
def test_a_derive_that_reads_a_masked_field_needs_a_mask(box, sql):
    box.feed("f", f'{MASKS}derive: {{x: "{sql}"}}')
    assert "needs a mask too" in box.lake("run", code=2).output


@pytest.mark.parametrize(
    ("masks", "sql"),
    [
        ("customer.email: drop", "customer.id"),
        ("customer: drop, cid: keep", "customer.id"),
        ("customer: hash, cid: keep", "cast(get_json_object(customer, '$.id') as bigint)"),
    ],
)
def test_a_derive_reads_beside_or_inside_a_masked_value(box, masks, sql):
    box.feed("f", f'mask: {{{masks}}}\nderive: {{cid: "{sql}"}}')
    for id in (1, 2):
        assert not send(box, id, {"n": 0, "customer": {"id": id, "email": EMAIL}}).reasons
    assert box.rows("f", "cid") == [(1,), (2,)]
    assert not box.files_holding(EMAIL)


def test_the_keys_inside_a_masked_field_are_stored_nowhere(box):
    box.feed("f", "mask: {o.friends: hash}")
    for name in ("lovelace", "byron"):
        assert not send(box, name[0], {"o": {"n": 1, "friends": {name: 1}}}).reasons
    assert len(box.rows("f", "o")) == 2
    assert not box.files_holding("lovelace", "byron")


def test_rules_and_quarantine_show_no_masked_field(box):
    rules = 'ColumnValues "id" > 0, CustomSql "select max(o.pay) from primary" > 0'
    box.feed(
        "f",
        "mask: {o.pay: redact}\ncolumns: {id: int}\non_failure: quarantine\nquarantine_limit: 1\n"
        f"rules: 'Rules = [ {rules} ]'",
    )
    send(box, "a", *({"id": id, "o": {"pay": 918273645}} for id in (1, -1, "x")))
    assert box.rows("f", "id") == [(1,)]
    assert not box.files_holding("918273645")


def test_masking_a_loaded_field_needs_a_rebuild_which_erases_it(box):
    box.feed("f")
    send(box, "a", {"o": {"n": 1, "name": "Lovelace"}})
    box.feed("f", "mask: {o.name: redact}")
    assert "mask.o.name was keep, is redact" in box.lake("run", code=2).output
    box.lake("rebuild", "f", "--yes")
    assert box.rows("f", "o") == [({"n": 1, "name": "**********"},)]
    assert not box.files_holding("Lovelace")
    box.feed("f")
    assert "mask.o.name was redact, is keep" in box.lake("run", code=2).output


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ("c: {from: client}", {"client": {"name": "Byron"}}),
        ("c: {from: client.name}", {"client.name": "Byron"}),
    ],
)
def test_a_mask_follows_a_columns_other_name(box, columns, row):
    box.feed("f", f"columns: {{{columns}}}\nmask: {{client.name: redact}}")
    send(box, "a", row)
    assert "**********" in str(box.rows("f", "c"))
    assert not box.files_holding("Byron")


def test_a_mask_with_a_dot_covers_a_header_with_one(box):
    box.feed("f", "mask: {customer.email: domain}")
    for name in "ab":
        box.drop(f"f/{name}.csv", f"customer,customer.email\n{name},{EMAIL}\n")
        box.lake("run")
    assert box.rows("f", "customer_email") == [("example.com",)] * 2


@pytest.mark.parametrize("entry", [{EMAIL: "x"}, {"to": EMAIL}, {"homePhone": "5551234"}])
def test_the_detectors_look_at_the_keys_and_values_of_a_map(box, entry):
    box.feed("f", "columns: {m: 'map<string,string>'}")
    assert "column m has no mask" in reasons(send(box, "a", {"m": entry}))
    box.feed("f", "columns: {m: 'map<string,string>'}\nmask: {m: hash}")
    box.lake("retry", "f")
    assert not box.files_holding(EMAIL, "5551234")


def test_a_map_is_merged_widened_and_queried(box):
    box.feed("f", "load: upsert\nkey: id\nhistory: true\ndrift: evolve")
    send(box, "a", *({"id": id, "m": {f"A-{id}": id}} for id in range(30)))
    send(box, "b", {"id": 1, "m": {"b B": 2}}, {"id": 2, "m": {}}, {"id": 3})
    send(box, "c", {"id": 0, "m": {"A-0": 0.5}})
    rows = dict(box.rows("f", "id", "m"))
    assert [rows[id] for id in range(5)] == [{"A-0": 0.5}, {"b B": 2}, {}, None, {"A-4": 4}]
    assert "29" in box.lake("query", "select max(m['A-29']) from f").output
    columns = {"m": box.context("f").state.schema.stored["m"]}
    assert "`m` map<string,double>" in create_table("f", columns, "athena")
    assert '"M" VARIANT' in create_table("f", columns, "snowflake")


@pytest.mark.parametrize("text", ['{"data":[{"a":1},{"a":2}]}', '<r><o a="1"/><o a="2"/></r>'])
def test_following_the_hold_loads_wrapped_records(box, text):
    box.feed("f")
    box.drop("f/a.dat", text)
    box.lake("run", code=1)
    follow_advice(box)
    assert box.rows("f", "a") == [(1,), (2,)]
