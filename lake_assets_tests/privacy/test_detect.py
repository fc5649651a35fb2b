import json
import random
import uuid

import polars as pl
import pytest

from lake_assets.privacy.detect import suggested_mask, suspect_cells, suspect_names
from lake_assets.privacy.scrub import scrub

PERSONAL_NAMES = {
    "an SSN": "ssn customer_ssn ssn_number social_security_number socialsecurityno",
    "a card number": "card card_number credit_card cc_num pan customer_card_no creditcardnumber",
    "an IBAN": "iban payee_iban iban_number",
    "a phone number": "phone phone_number support_phone mobile tel phone2 phone_home cellphone fax",
    "an e-mail address": "email e_mail email_address customer_email emailaddress email_2 emails",
    "a birth date": "dob date_of_birth birth_date birthday patient_dob birthdate",
}
ORDINARY_NAMES = """email_opt_in phone_model card_type has_phone is_email_verified email_domain
email_hash email_count ssn_last4 card_id card_brand gift_card scorecard headphones iphone microphone
is_mobile revenue_mobile mobile_os hotel company japan cell birth_country adobe opt_in_email
voicemail mailing_address phone_type loyalty_card_number order_number account_no lesson""".split()  # noqa: SIM905


def digits(chance, count):
    return "".join(chance.choices("0123456789", k=count))


def card(chance):
    body = "4" + digits(chance, 14)
    total = sum(int(d) if i % 2 else sum(divmod(2 * int(d), 10)) for i, d in enumerate(body))
    return body + str(-total % 10)


def iban(chance):
    account = digits(chance, 18)
    return f"DE{98 - int(account + '131400') % 97:02}{account}"


ORDINARY = {
    "id9": lambda c: c.randrange(10**8, 10**9),
    "id9_text": lambda c: digits(c, 9),
    "id10": lambda c: c.randrange(10**9, 10**10),
    "id10_text": lambda c: digits(c, 10),
    "id16": lambda c: c.randrange(10**15, 10**16),
    "id16_text": lambda c: digits(c, 16),
    "order": lambda c: f"ORD-2024-{digits(c, 6)}",
    "part": lambda c: f"PN-{digits(c, 3)}-{digits(c, 2)}-{digits(c, 4)}",
    "marketplace": lambda c: f"{digits(c, 3)}-{digits(c, 7)}-{digits(c, 7)}",
    "purchase": lambda c: f"PO{digits(c, 13)}",
    "zip": lambda c: f"{digits(c, 5)}-{digits(c, 4)}",
    "day": lambda c: f"{c.randint(1, 28):02}-{c.randint(1, 12):02}-{c.randint(1990, 2030)}",
    "moment": lambda c: f"2024-{c.randint(1, 12):02}-{c.randint(1, 28):02} 10:{c.randint(10, 59)}",
    "micros": lambda c: c.randrange(16 * 10**14, 18 * 10**14),
    "amount": lambda c: f"{c.uniform(-1e9, 1e9):+.2f}",
    "spaced_amount": lambda c: f"{c.randrange(10**10):,}".replace(",", " "),
    "uuid": lambda c: str(uuid.UUID(int=c.getrandbits(128), version=4)),
    "ip": lambda c: ".".join(str(c.randrange(256)) for _ in range(4)),
    "version": lambda c: f"lib@{c.randrange(20)}.{c.randrange(200)}.{c.randrange(9999)}",
    "url": lambda c: f"https://example.com/img/{digits(c, 4)}@2x.png",
}
PERSONAL = [
    ("an SSN", lambda c: f"{c.randint(100, 899)} {digits(c, 2)} {digits(c, 4)}"),
    ("a card number", card),
    ("a card number", lambda c: int(card(c))),
    ("an IBAN", iban),
    ("a phone number", lambda c: f"({digits(c, 3)}) 555-{digits(c, 4)}"),
    ("a phone number", lambda c: f"{digits(c, 3)}-555-{digits(c, 4)}"),
    ("a phone number", lambda c: f"+44 20 7946 {digits(c, 4)}"),
    ("an e-mail address", lambda c: f"user.{digits(c, 4)}@mail.example.com"),
    ("an e-mail address", lambda c: [{"to": f"u{digits(c, 4)}@example.com"}]),
]


def block(sizes, **makers):
    chance = random.Random(7)
    ids = [i for i, size in enumerate(sizes) for _ in range(size)]
    columns = {name: [make(chance) for _ in ids] for name, make in makers.items()}
    return pl.DataFrame({**columns, "_delivery": pl.Series(ids, dtype=pl.Int64)})


def why(cells):
    found = suspect_cells(pl.DataFrame({"v": cells, "_delivery": [1] * len(cells)}), ["v", "gone"])
    return next(iter(found.get(1, {}).values()), None)


def test_names():
    expected = {name: kind for kind, names in PERSONAL_NAMES.items() for name in names.split()}
    assert suspect_names(dict.fromkeys([*expected, *ORDINARY_NAMES], "string")) == expected


def test_types_temper_names():
    columns = {
        "phone": "boolean",
        "emails": "bigint",
        "last_email": "timestamp",
        "ssn": "bigint",
        "people": "array<struct<id:bigint,dob:date>>",
    }
    assert suspect_names(columns) == {"people.dob": "a birth date"}


@pytest.mark.parametrize(("rows", "files"), [(1, 1000), (2, 1000), (3, 1000), (10, 500), (5000, 2)])
def test_ordinary_columns_never_trip(rows, files):
    assert suspect_cells(block([rows] * files, **ORDINARY), list(ORDINARY)) == {}


@pytest.mark.parametrize(("kind", "make"), PERSONAL)
def test_personal_columns_trip_in_every_delivery(kind, make):
    found = suspect_cells(block([4, 10, 1000] * 5, v=make), ["v"])
    path = "v.to" if isinstance(block([1], v=make)["v"].explode()[0], dict) else "v"
    assert found == {i: {path: f"most cells look like {kind}"} for i in range(15)}


@pytest.mark.parametrize(
    ("cell", "kind"),
    [
        ("123-45-6789", "an SSN"),
        ("called, SSN:987-65-4321.", "an SSN"),
        ("4111 1111 1111 1111", "a card number"),
        ("in 2324 4111 1111 1111 1111 12/26", "a card number"),
        ("paid by 5555-5555-5555-4444", "a card number"),
        ("3782 822463 10005", "a card number"),
        ("4111 1111 1111 1112", None),
        ("000-00-0000", None),
        ("1123-45-6789", None),
    ],
)
def test_one_plain_cell_is_enough_wherever_it_is(cell, kind):
    cells = ["nothing to see here", None] * 60_000
    cells.insert(110_003, cell)
    assert why(cells) == (kind and f"a cell holds {kind}")
    assert why([None, {"notes": []}, {"notes": ["x", cell]}]) == (kind and f"a cell holds {kind}")


def test_only_the_guilty_delivery_is_named():
    frame = block([3] * 1000, note=lambda c: "fine", contact=lambda c: "desk")
    frame[1501, "note"] = "123-45-6789"
    frame[30, "contact"] = frame[31, "contact"] = "a@example.com"
    frame[60, "contact"] = "a@example.com"
    assert suspect_cells(frame, ["note", "contact"]) == {
        500: {"note": "a cell holds an SSN"},
        10: {"contact": "most cells look like an e-mail address"},
    }
    assert suspect_cells(frame.clear(), ["note"]) == {}


def test_a_sparse_column_is_judged_by_its_values():
    assert why([None] * 9001 + [" a@example.com"] + [None] * 900) is not None
    assert why(pl.Series([None], dtype=pl.String)) is None


def test_suggested_masks():
    assert suggested_mask("a birth date") == "year"
    assert suggested_mask("most cells look like a card number") == "last4"
    assert suggested_mask("a cell holds a card number") == "redact"


def test_scrub():
    for secret in (
        "123-45-6789",
        "123_45_6789",
        "4111 1111 1111 1111",
        "4111111111111111",
        "a@b.co",
    ):
        assert scrub(f"column `{secret}` is new") == "column `**********` is new"
    plain = "orders_20240102120000.csv, 2024-01-02, line 1200"
    assert scrub(plain) == plain


@pytest.mark.parametrize(
    ("name", "small", "real"),
    [
        ("dob", 112, 19800506),
        ("dob", 3, -3650),
        ("ssn", 98.5, 78051120),
        ("mobile", 4500, 4712345678),
    ],
)
def test_numbers_must_be_large_enough_to_be_what_their_name_says(name, small, real):
    cells = pl.Series(name, [small, None, small, real], strict=False)
    block = pl.DataFrame({"_delivery": [1, 1, 2, 2]}).with_columns(cells)
    assert list(suspect_cells(block, [name])) == [2]


@pytest.mark.parametrize(
    ("feed", "values", "suspect"),
    [
        ('columns: {m: "map<string,string>"}', [{"to": "z@ex.com", "a": "x", "b": "y"}], "m"),
        ('columns: {m: "map<string,string>"}', [{"a": "x", "b": None}, {}, None], None),
        ("", [{"email": "z@ex.com"}, "none"], "m"),
        ("", [{"email": "", "has_phone": "yes"}, "none"], None),
        ("", [{"phone": {"country": "1", "number": "5551234567"}}], "m.phone.number"),
        ("", [{"dob": {"source": "form", "value": "1980-01-02"}}], "m.dob.value"),
        ("", [{"order": {"number": "5551234567"}, "card": {"value": 25}}], None),
    ],
)
def test_personal_data_is_found_deep_in_nested_values(box, feed, values, suspect):
    box.feed("f", feed)
    box.drop("f/a.jsonl", "\n".join(json.dumps({"id": 1, "m": value}) for value in values))
    output = box.lake("run", code=1 if suspect else 0).output
    if suspect:
        assert f"column {suspect} has no mask" in output
        assert not box.files_holding("z@ex.com", "5551234567", "1980-01-02")
