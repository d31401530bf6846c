"""A value under another spelling or further in is read, or draws a message."""

import tempfile
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from monitor.config.stream.records import DecodeSettings
from monitor.sources.files import read_files
from tests.support.records import as_json, decode, parquet, rejection

FILLED = ["a", {"name": "monthly_fee", "fill": 0}]
NESTED = {"features": [{"name": "user.age", "fill": 0}], "segment": {"field": "user.region"}}
USERS = [{"Age": 30, "region": "eu"}, {"Age": 40, "region": "us"}]
ROWS = [{"user": user} for user in USERS]
ANSWER = {"predictions": [1]}


def warnings(value, **keys):
    with tempfile.TemporaryDirectory() as folder, capture_logs() as logs:
        (path := Path(folder, "inputs")).write_bytes(value)
        list(read_files([path], DecodeSettings(**keys)))
    return " ".join(entry["event"] for entry in logs)


@pytest.mark.parametrize("key", ["monthlyFee", "MonthlyFee", "monthly-fee", "Monthly Fee"])
def test_a_name_in_another_style(key):
    for value in (as_json({"a": 1, key: 2}), f"a,{key}\n1,2\n".encode()):
        assert decode(value, features=FILLED).inputs.tolist() == [[1, 2]]


def test_one_feature_does_not_stand_in_for_another():
    features = [{"name": name, "fill": 0} for name in ("x", "X", "x11")]
    assert decode(as_json({"x": 1, "x1_1": 2}), features=features).inputs.tolist() == [[1, 0, 0]]


@pytest.mark.parametrize(
    "value",
    [
        as_json(*ROWS),
        as_json(ROWS),
        as_json({"instances": ROWS}),
        as_json({"user": {"age": [30, 40], "region": ["eu", "us"]}}),
        parquet({"user": USERS}, row_group_size=1),
    ],
    ids=range(5),
)
def test_nested_values_give_features_and_segments(value):
    batch = decode(value, **NESTED)
    assert (batch.inputs.tolist(), batch.segments) == ([[30], [40]], ["eu", "us"])


def test_a_null_struct_has_none_of_its_fields():
    batch = decode(parquet({"user": [USERS[0], None]}), **NESTED)
    assert (batch.inputs.tolist(), list(batch.placement.segments)) == ([[30], [0]], ["eu", ""])


@pytest.mark.parametrize(
    "value",
    [
        as_json({"a": 1, "plan": {"monthly_fee": 2}}),
        as_json({"a": [1], "plan": {"monthly_fee": [2]}}),
        parquet({"a": [1], "plan": [{"monthly_fee": 2}]}),
    ],
    ids=range(3),
)
def test_a_wrapped_feature_is_named_and_not_filled(value):
    assert "'plan.monthly_fee'" in str(rejection(value, features=FILLED))


def test_an_explanation_is_no_wrapped_feature():
    value = as_json({"a": 1, "shap_values": {"monthly_fee": 0.2}})
    assert decode(value, features=FILLED).inputs.tolist() == [[1, 0]]


def test_a_name_that_no_sample_has_draws_a_warning():
    keys = {"features": FILLED, "segment": {"field": "site"}}
    mistyped, right = {"a": 1, "montly_fee": 2}, {"a": 1, "monthly_fee": 2, "site": "x"}
    said = warnings(as_json(mistyped, mistyped), **keys)
    assert "none of 2 samples has a value for monthly_fee" in said
    assert "has a value for site" in said
    assert not warnings(as_json(mistyped, right), **keys)
    with capture_logs() as logs:
        decode(as_json(mistyped), **keys)
        assert not logs
        decode(as_json(*[mistyped] * 32), **keys)
        assert len(logs) == 2


@pytest.mark.parametrize(
    "inputs",
    [
        {"age": 30, "fee": 2.5},
        {"query": "good film"},
        {"message": "win a prize"},
        {"features": {"age": 30}},
        {"input_ids": [1, 2]},
    ],
    ids=str,
)
def test_short_inputs_beside_the_answers_are_no_response(inputs):
    assert repr(next(iter(inputs))) in str(rejection(as_json(inputs | ANSWER)))


@pytest.mark.parametrize(
    "about",
    [
        {"id": "a", "model_name": "m", "latency_ms": 3.2, "created_at": "Tue, 1 Jan 2030 10:00"},
        {"deployedModelId": "1", "modelDisplayName": "m", "metadata": {"gpu": [0]}},
        {"status": 200, "message": "Prediction completed successfully.", "request": {"id": 7}},
        {"shop": "north"},
    ],
    ids=range(4),
)
def test_a_response_may_say_which_call_it_answers(about):
    assert decode(as_json(about | ANSWER), segment={"field": "shop"}) is None


@pytest.mark.parametrize(
    "entry",
    [
        {"http": {"request": {"instances": [[1, 2]]}}},
        {"body": '{"instances": [[1, 2]]}'},
        {"metadata": {"instances": [[1, 2]]}},
    ],
    ids=range(3),
)
def test_a_request_is_found_within_a_logs_entry(entry):
    assert decode(as_json(entry | ANSWER)).inputs.tolist() == [[1, 2]]
