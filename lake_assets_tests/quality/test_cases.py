"""Conformance cases. Model-labelled from the documented semantics; never run on Glue."""

import json
from pathlib import Path

import pytest

from lake_assets.quality.parsing.parser import RulesetError, parse_ruleset
from lake_assets.schema.names import normalise
from lake_assets_tests.quality.support import measure, table

CASES = list(map(json.loads, Path(__file__).with_name("cases.jsonl").read_bytes().splitlines()))


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_case(case):
    if case["expect"] == "invalid":
        with pytest.raises(RulesetError):
            parse_ruleset(case["rules"])
        return
    references = {alias: table(csv) for alias, csv in case.get("refs", {}).items()}
    frame = table(case["csv"])
    headers, frame.columns = frame.columns, [normalise(name) for name in frame.columns]
    results = measure(case["rules"], frame, references).judge(headers=headers).results
    verdicts = ["PASS" if result.passed else "FAIL" for result in results]
    assert verdicts == case["expect"], [result.message for result in results]
    metrics = {key: value for result in results for key, value in result.metrics.items()}
    for key, value in case.get("metrics", {}).items():
        assert metrics[key] == pytest.approx(value, rel=1e-9, abs=1e-9), key
