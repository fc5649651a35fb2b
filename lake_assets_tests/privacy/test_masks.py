import hmac
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from lake_assets.privacy.masks import REDACTED, apply_masks, keyed_hash, masked_types
from lake_assets.schema.dtypes import polars_schema

KEY = b"a key"
VALUES = {
    "string": "secret",
    "bigint": 123456789,
    "double": 1.25,
    "decimal(12,2)": Decimal("12345.60"),
    "boolean": True,
    "binary": b"\xff\x00secret",
    "date": date(1980, 2, 3),
    "timestamp": datetime(1980, 2, 3, 4, 5, tzinfo=UTC),
    "array<string>": ["a@example.com", None],
    "array<binary>": [b"\xff"],
    "struct<a:string,b:array<date>>": {"a": "secret", "b": [date(1980, 2, 3)]},
}


def digest(text, key=KEY):
    return hmac.new(key, text.encode(), "sha256").hexdigest()


def masked(mask, values):
    return apply_masks(pl.DataFrame({"v": values}), {"v": mask}, KEY)["v"].to_list()


@pytest.mark.parametrize("mask", ["redact", "last4", "hash", "domain", "year", "drop", "keep"])
def test_every_type_gets_the_promised_type_and_keeps_null(mask):
    columns = {"id": "bigint"} | {f"c{i}": kind for i, kind in enumerate(VALUES)}
    rows = [[1, None], *([value, None] for value in VALUES.values())]
    frame = pl.DataFrame(dict(zip(columns, rows, strict=True)), polars_schema(columns))
    masks = dict.fromkeys([*list(columns)[1:], "absent"], mask)
    for height in (2, 1, 0):
        result = apply_masks(frame.tail(height), masks, KEY)
        assert dict(result.schema) == polars_schema(masked_types(columns, masks))
        assert result.height == height
        assert height == 0 or set(result.row(-1)) == {None}
    assert ("secret" in str(apply_masks(frame, masks, KEY).rows())) == (mask == "keep")


def test_last4():
    assert masked("last4", ["4111 1111 1111 1234 ", "1234", " 12  ", ""]) == [
        "******1234",
        *[REDACTED] * 3,
    ]
    assert masked("last4", [123456789.0]) == ["******6789"]


def test_domain_shows_nothing_but_a_domain():
    odd = ["123-45-6789", "a@123-45-6789", "a@b.com, c@d.com", "a@b.com 555-0100", "@ann.lee"]
    assert masked("domain", ["Ann@Mail.Example.com", *odd]) == ["mail.example.com"] + [REDACTED] * 5


def test_year_shows_nothing_but_a_year():
    dates = ["1980-02-03", "03/02/1980", "19800203", "3 Feb 1980", "Feb 3, 1980", "1980"]
    assert masked("year", [*dates, "123-45-1980", "soon"]) == [1980] * 6 + [None, None]
    assert masked("year", [date(1980, 2, 3)]) == masked("year", [19800203]) == [1980]


@pytest.mark.parametrize("key_length", [1, 32, 64, 65, 200])
def test_hash_is_hmac(key_length):
    chance = random.Random(key_length)
    key = chance.randbytes(key_length)
    texts = ["".join(chance.choices("aé\\'\0 𝄞", k=chance.randrange(99))) for _ in range(300)]
    assert keyed_hash(pl.Series(texts), key).to_list() == [digest(text, key) for text in texts]


def test_hash_survives_widening():
    for hundred in (100, "100", 100.0, Decimal("100.00"), Decimal(100)):
        assert masked("hash", [hundred]) == [digest("100")]
    for day in (date(2024, 1, 2), datetime(2024, 1, 2, tzinfo=UTC), "2024-01-02"):
        assert masked("hash", [day]) == [digest("2024-01-02")]


def test_hash_keeps_row_order_across_threads():
    ids = pl.int_range(150_000, eager=True)
    chunked = pl.concat([ids[:70_000], ids[70_000:]], rechunk=False)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(keyed_hash, [chunked] * 3, [b"a", b"b", b"c"]))
    for key, result in zip([b"a", b"b", b"c"], results, strict=True):
        assert result[::9973].to_list() == [digest(str(i), key) for i in ids[::9973]]


def test_hash_without_a_key_is_refused():
    with pytest.raises(ValueError, match="needs a key"):
        apply_masks(pl.DataFrame({"v": [1]}), {"v": "hash"}, None)
