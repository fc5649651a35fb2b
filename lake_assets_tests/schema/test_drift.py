import random

import pytest

from lake_assets.schema.drift import Change, suggest_renames
from lake_assets.schema.names import natural_key, normalise


@pytest.mark.parametrize(
    ("header", "name"),
    [
        ("Customer ID", "customer_id"),
        ("CustomerID", "customer_id"),
        (" customer-id ", "customer_id"),
        ("HTTPStatus", "http_status"),
        ("OrderIDs", "order_ids"),
        ("Address1", "address1"),
        ("Größe (cm)", "größe_cm"),
        ("_id", "_id"),
        ("_file", "source_file"),
        ("^.*$", ""),
    ],
)
def test_names_become_lower_snake_case_once(header, name):
    assert normalise(header) == normalise(name) == name


def test_natural_order_is_numeric_order():
    chance = random.Random(1)
    numbers = sorted({chance.randrange(10 ** chance.randint(1, 25)) for _ in range(300)})
    names = [f"{chance.choice('fF')}_{'0' * chance.randrange(3)}{n}.csv" for n in numbers]
    assert sorted(chance.sample(names, len(names)), key=natural_key) == names


@pytest.mark.parametrize(
    ("old", "new", "offered"),
    [
        ("customer_id", "customerid", True),
        ("customer_id", "client_id", True),
        ("quantity", "qty", True),
        ("amount", "total_amount", True),
        ("rep", "channel", False),
        ("status", "zip", False),
    ],
)
def test_columns_that_look_alike_are_offered_as_a_rename(old, new, offered):
    changes = [Change("dropped", old, old="string"), Change("added", new, new="string")]
    assert suggest_renames(changes) == ({new: old} if offered else {})
