import random

import polars as pl
import pytest

from lake_assets.pipeline.review import approvals

POSITIVE = 'rules: Rules = [ ColumnValues "n" > 0 ]\n'
QUARANTINE = "on_failure: quarantine\n"


def quarantine(box):
    return pl.concat(
        map(pl.read_parquet, box.root.glob("lake/quarantine/f/*")), how="diagonal"
    ).sort("_row")


def test_bad_rows_are_kept_with_their_lines_and_reasons(box):
    box.feed("f", POSITIVE + QUARANTINE + "columns: {n: int}\nwhere: note != 'test'")
    good = "".join(f"{id},1,ok\n" for id in range(10, 16))
    box.drop("f/a.csv", f'id,n,note\n1,5,"two\nlines"\n\n2,-1,ok\n3,x,ok\n4,1\n5,-1,test\n{good}')
    delivery = box.catch_up("f")["a.csv"]
    assert (delivery.rows, delivery.loaded, delivery.quarantined, delivery.filtered) == (
        11,
        7,
        3,
        1,
    )
    assert quarantine(box).select("id", "_line").rows() == [(2, 5), (3, 6), (None, 7)]
    assert quarantine(box)["_reasons"][0].to_list() == ['ColumnValues "n" > 0']
    assert [row["_line"] for row in box.json("show", "f", "a.csv")["failing_rows"]] == [5, 6, 7]
    assert "3 of 11 rows" in box.alerts("quarantined")[0]["message"]


def test_show_finds_the_failing_rows_of_a_held_delivery(box):
    box.feed("f", POSITIVE + "mask: {name: redact}\ncolumns: {n: int}")
    box.drop("f/a.csv", "id,n,name\n1,1,Planted\n2,-1,Planted\n3,x,Planted\n")
    box.catch_up("f")
    rows = box.json("show", "f", "a.csv")["failing_rows"]
    assert [(row["_line"], row["id"], row["name"]) for row in rows] == [
        (3, 2, "*" * 10),
        (4, 3, "*" * 10),
    ]
    assert not list(box.root.rglob("*.parquet"))


@pytest.mark.parametrize(
    ("feed", "state", "loaded"),
    [
        (POSITIVE, "held", 0),
        (POSITIVE + QUARANTINE, "held", 0),
        (POSITIVE + QUARANTINE + "quarantine_limit: 0.7", "loaded", 1),
        ("rules: Rules = [ RowCount > 3 ]\n" + QUARANTINE, "held", 0),
        ('rules: Rules = [ IsComplete "absent" ]\n' + QUARANTINE, "held", 0),
        (
            'rules: Rules = [ ColumnValues "n" > 0 with threshold > 0.3 ]\n' + QUARANTINE,
            "loaded",
            3,
        ),
        ('rules: Rules = [ ColumnValues "n" > 0 labels=["severity"="warn"] ]', "loaded", 3),
    ],
)
def test_what_a_failed_rule_does(box, feed, state, loaded):
    box.feed("f", feed)
    box.drop("f/a.csv", "n\n1\n-1\n-2\n")
    delivery = box.catch_up("f")["a.csv"]
    assert (delivery.state, delivery.loaded) == (state, loaded)


def test_approving_loads_rows_that_fail_rules_but_not_rows_that_cannot_be_read(box):
    box.feed("f", POSITIVE + "columns: {n: int}")
    box.drop("f/a.csv", "n\n1\n-1\n1.5\n")
    assert "line 4" in box.catch_up("f")["a.csv"].reasons[0].message
    assert box.decide("f", approvals.propose_approval, None, {})["a.csv"].quarantined == 1
    assert box.rows("f", "n") == [(-1,), (1,)]


def test_retry_loads_only_what_had_not_loaded_at_its_original_rank(box):
    keyed = "load: upsert\nkey: id\n" + QUARANTINE
    box.feed("f", keyed + POSITIVE)
    box.drop("f/1.csv", "id,n\n1,-1\n2,-1\n3,-9\n4,1\n5,1\n6,1\n")
    box.drop("f/2.csv", "id,n\n1,7\n")
    box.catch_up("f")
    box.lake("retry", "f")
    assert quarantine(box).height == 3
    box.feed("f", keyed + 'rules: Rules = [ ColumnValues "n" > -5 ]')
    for _ in range(2):
        first = box.json("retry", "f", "--yes")["feeds"]["f"]["deliveries"][0]
        assert (first["loaded"], first["quarantined"]) == (5, 1)
    assert box.rows("f", "id", "n") == [(1, 7), (2, -1), (4, 1), (5, 1), (6, 1)]
    assert quarantine(box)["id"].to_list() == [3]
    assert pl.read_parquet(box.root / "lake/curated/f").height == 6


def test_every_row_is_accounted_for_across_many_files(box):
    box.feed(
        "f", POSITIVE + QUARANTINE + "quarantine_limit: 1\nwhere: id % 5 != 0\ncolumns: {n: int}"
    )
    chance, ids, expected = random.Random(3), iter(range(10_000)), []
    for number in range(40):
        rows = [
            (next(ids), chance.choice([1, 2, 3, -1, "x"])) for _ in range(chance.randint(1, 30))
        ]
        expected += [(id,) for id, n in rows if id % 5 and n in (1, 2, 3)]
        box.drop(f"f/{number}.csv", "id,n\n" + "".join(f"{id},{n}\n" for id, n in rows))
    deliveries = box.catch_up("f").values()
    assert sorted(box.rows("f", "id")) == expected
    assert sum(d.filtered for d in deliveries) + quarantine(box).height + len(expected) == next(ids)


def test_dynamic_rules_look_back_on_what_loaded(box):
    box.feed("f", "rules: Rules = [ RowCount >= avg(last(2)) * 0.5 ]")
    for number, rows in enumerate([10, 10, 2, 3, 6]):
        box.drop(f"f/{number}.csv", "id\n" + f"{number}\n" * rows)
        if number == 1:
            box.catch_up("f")
    assert [d.state for d in box.catch_up("f").values()] == [
        "loaded",
        "loaded",
        "held",
        "held",
        "loaded",
    ]


def test_references_to_a_feed_with_hashed_keys_and_to_a_file(box):
    (box.root / "regions.csv").write_text("Code\nN\nS\n")
    box.feed("users", "mask: {login: hash}")
    box.feed(
        "orders",
        """
        mask: {login: hash}
        references: {u: users, r: regions.csv}
        rules: |
          Rules = [ ReferentialIntegrity "login" "u.login" = 1,
                    ReferentialIntegrity "region" "r.code" = 1 ]
        """,
    )
    box.drop("users/a.csv", "login\nu1\nu2\n")
    for name, row in {"a": "u1,N", "b": "u3,N", "c": "u2,W"}.items():
        box.drop(f"orders/{name}.csv", f"login,region\n{row}\n")
    box.lake("run", code=1)
    assert [state for _, state in box.states("orders")] == ["loaded", "held", "held"]
    assert box.json("query", "select count(*) n from orders join users using (login)") == [{"n": 1}]


def test_control_totals_derived_columns_and_file_rules(box):
    box.feed(
        "f",
        """
        source:
          trailer: {match: ^TRL, columns: [tag, rows, total]}
        derive: {Net Amount: Amount - tax}
        rules: |
          Rules = [ CustomSql "select count(*) - (select max(rows) from trailer) from primary" = 0,
                    AggregateMatch "sum(amount)" "sum(trailer.total)" = 1,
                    ColumnValues "net_amount" > 0, FileSize < 1 KB ]
        """,
    )
    box.drop("f/a.csv", "amount,tax\n10,1\n20,2\nTRL,2,30\n")
    box.drop("f/b.csv", "amount,tax\n10,1\nTRL,2,30\n")
    found = box.catch_up("f")
    assert (found["a.csv"].state, len(found["b.csv"].reasons)) == ("loaded", 2)
    assert box.rows("f", "net_amount") == [(18,), (9,)]
