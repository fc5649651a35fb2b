"""Random deliveries, decisions and batch boundaries: Delta and the warehouse equal the model."""

import os
import random

import pytest

from lake_assets.engines import repeats, sorting
from lake_assets.pipeline import curate, decide, log
from lake_assets.pipeline.maintain import maintain
from lake_assets_tests.pipeline.model import Model, Row

FEEDS = {
    "append": ("append", False, ""),
    "replace": ("replace", False, ""),
    "upsert": ("upsert", False, "key: id\npartition_by: seq"),
    "upsert-by-time": ("upsert", True, "key: id\norder_by: seq"),
    "cdc": ("cdc", False, "key: id\nhistory: true"),
    "cdc-by-time": ("cdc", True, "key: id\norder_by: seq\nhistory: true"),
}
SEEDS = range(int(os.environ.get("LAKE_TEST_SEEDS", 2)))


def random_rows(chance, load):
    def row():
        id, at = chance.randrange(6), chance.randrange(5)
        if load == "cdc" and chance.random() < 0.25:
            return Row("D", id, chance.choice([at, None]), None)
        return Row("U", id, at, -1 if chance.random() < 0.06 else chance.randrange(4))

    return tuple(row() for _ in range(chance.randint(1, 4)))


def as_csv(rows, load):
    first = 0 if load == "cdc" else 1
    lines = [("op", "id", "seq", "value"), *rows]
    return "".join(
        ",".join("" if c is None else str(c) for c in line[first:]) + "\n" for line in lines
    )


def send(chance, box, model):
    names = sorted(model.landing)
    following = f"{int(names[-1][:3]) + chance.randint(1, 3) if names else 100:03}.csv"
    name = chance.choices(
        [following, f"{chance.randrange(95, 110):03}.csv", *names[-2:]],
        [7, 2, 1, 1][: 2 + len(names[-2:])],
    )[0]
    resend = model.sent and chance.random() < 0.2
    rows = chance.choice(model.sent).rows if resend else random_rows(chance, model.load)
    model.landing[name] = rows
    box.drop(f"f/{name}", as_csv(rows, model.load))


def make_a_decision(chance, box, model):
    held, loaded = model.having("held"), model.having("loaded")
    if held and chance.random() < 0.8:
        sent = chance.choice(held)
        if chance.random() < 0.7:
            sent.state, sent.approved = "pending", sent.approved | sent.reasons
            box.decide("f", decide.propose_approval, f"#{sent.number}", {})
        else:
            sent.state = "rejected"
            box.decide("f", decide.propose_rejection, f"#{sent.number}")
    elif loaded and chance.random() < 0.25:
        sent = chance.choice(loaded)
        sent.state = "rejected"
        box.decide("f", decide.propose_unload, f"#{sent.number}")
    elif chance.random() < 0.2:
        assert maintain(box.lane("f")).faults == []
    model.run()


def agree(box, model):
    deliveries = box.lane("f").state.deliveries.values()
    assert [(d.file, d.state) for d in deliveries] == [(s.name, s.state) for s in model.sent]
    if box.lane("f").state.changed_at:
        assert box.rows("f", "id", "seq", "value") == model.table()
        if model.load == "cdc":
            assert box.rows("f_history", "id", "seq", "value", "_is_current") == model.history()


def play(box, monkeypatch, kind, seed, rounds):
    load, order_by, settings = FEEDS[kind]
    rules = 'rules: Rules = [ ColumnValues "value" >= 0 where "value is not null" ]'
    box.feed("f", f"load: {load}\n{settings}\n{rules}\n")
    chance, model = random.Random(f"{kind}{seed}"), Model(load, order_by)
    monkeypatch.setattr(log, "REPLAY_LIMIT", 40)
    for _ in range(rounds):
        monkeypatch.setattr(curate, "BATCH_FILES", chance.choice([1, 2, 100]))
        monkeypatch.setattr(repeats, "KEYS_PER_BUCKET", chance.choice([3, 1000]))
        monkeypatch.setattr(sorting, "BYTES_AT_ONCE", chance.choice([1000, 1 << 20]))
        for _ in range(chance.randint(1, 3)):
            send(chance, box, model)
        box.catch_up("f")
        model.run()
        agree(box, model)
        make_a_decision(chance, box, model)
        agree(box, model)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", FEEDS)
def test_tables_equal_the_model(box, monkeypatch, kind, seed):
    play(box, monkeypatch, kind, seed, rounds=10)


@pytest.mark.parametrize("kind", ["append", "replace", "upsert", "cdc-by-time"])
def test_tables_equal_the_model_in_the_cloud(cloud_box, monkeypatch, kind):
    play(cloud_box, monkeypatch, kind, "cloud", rounds=4)
