"""Strings, and the inputs of a network that takes several."""

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.domain.errors import Cause
from tests.records.clients import http_request, json_request, raw_request, typed_request
from tests.support.records import as_json, damaged, decode, npy, npz, outcome, parquet, rejection

TEXTS = ['Très "bien", merci', "null", "1,5", "# 1 film\nof the year", "Total"]
QUOTED = "\n".join('"' + text.replace('"', '""') + '"' for text in TEXTS)
BYTES = {"sentences": np.array([text.encode() for text in TEXTS], object)}
SAME = {
    "JSON list": as_json(TEXTS),
    "JSON column": as_json({"text": TEXTS}),
    "JSON Lines": as_json(*({"Text": text, "stars": 3} for text in TEXTS)),
    "Hugging Face": as_json({"inputs": TEXTS}),
    "CSV": f"text\n{QUOTED}".encode(),
    "Parquet": parquet({"text": TEXTS}),
    "npy": npy(np.array(TEXTS)),
    "V1": as_json({"instances": TEXTS}),
    "V1 rows": as_json({"instances": [{"text": text} for text in TEXTS]}),
    "log": as_json(*({"instances": [text]} for text in TEXTS)),
    "BYTES in JSON": json_request(BYTES),
    "binary BYTES": http_request(BYTES),
    "raw protobuf": raw_request(BYTES),
    "typed protobuf": typed_request(BYTES),
}
TOKENS = {"input_ids": np.array([[5, 6], [7, 0]]), "attention_mask": np.array([[1, 1], [1, 0]])}
LISTS = {name: array.tolist() for name, array in TOKENS.items()}
NAMED = {
    "npz": npz(**TOKENS),
    "safetensors": safetensors.numpy.save(TOKENS),
    "V1 columns": as_json({"inputs": LISTS}),
    "V1 rows": as_json({"instances": [{k: v[n] for k, v in LISTS.items()} for n in range(2)]}),
    "JSON tensors": json_request(TOKENS),
    "protobuf": raw_request(TOKENS),
}


@pytest.mark.parametrize("value", SAME.values(), ids=SAME)
def test_text_stays_as_it_was_written(value):
    assert decode(value).inputs.tolist() == TEXTS


def test_config_names_the_columns_of_a_pair():
    value = b"question;site;answer;labels\nwhy?;north;because;1\n"
    batch = decode(value, input=["question", "answer"], segment={"field": "site"})
    assert {name: list(texts) for name, texts in batch.inputs.items()} == {
        "text": ["why?"],
        "text_pair": ["because"],
    }
    assert (batch.segment, batch.labels.tolist()) == ("north", [1])
    assert "records.input" in str(rejection(value))


@pytest.mark.parametrize(
    "value",
    [
        b"text,text_pair\nwhy?,because\n",
        as_json({"text": "why?", "text_pair": "because"}),
        as_json({"inputs": {"text": "why?", "text_pair": "because"}}),
        as_json({"instances": [{"text": "why?", "text_pair": "because"}]}),
    ],
)
def test_half_of_a_pair_is_never_dropped(value):
    assert "[text, text_pair]" in str(rejection(value))
    assert decode(value, input=["text", "text_pair"]).inputs["text_pair"].tolist() == ["because"]


def test_a_tensor_of_pairs_is_not_twice_as_many_samples():
    value = raw_request({"text": np.array([[b"why?", b"because"]] * 3, object)})
    assert rejection(value).cause is Cause.WRONG_SHAPE


@pytest.mark.parametrize("text", ['a "good" film', "long " * 400, "a" * 255 + "mustard"])
def test_a_record_may_be_one_json_string(text):
    assert decode(as_json(text)).inputs.tolist() == [text]


@pytest.mark.parametrize(
    "value",
    [
        as_json({"Text": ["a", "b"], "shop": [7, 8]}),
        parquet({"text": ["a", "b"], "shop": [7, 8]}),
        raw_request({"text": np.array([b"a", b"b"], object), "shop": np.array([7, 8])}),
    ],
)
def test_each_text_may_have_its_own_segment(value):
    batch = decode(value, segment={"field": "shop"})
    assert (batch.inputs.tolist(), list(batch.placement.segments)) == (["a", "b"], ["7", "8"])


def test_a_caption_does_not_replace_the_input(tmp_path):
    assert decode(as_json({"inputs": [[1.5]], "text": "door"})).inputs.tolist() == [[1.5]]
    np.save(tmp_path / "a.npy", [[1.5]])
    value = as_json({"uri": (tmp_path / "a.npy").as_uri(), "text": "door"})
    assert decode(value, objects={"allow": [tmp_path.as_uri()]}).inputs.tolist() == [[1.5]]
    assert decode(value).inputs.tolist() == ["door"]


def test_bytes_that_are_neither_text_nor_an_image_are_refused():
    value = raw_request({"x": np.array([b"caf\xe9"], object)})
    assert rejection(value).cause is Cause.WRONG_TYPE


@pytest.mark.parametrize("value", NAMED.values(), ids=NAMED)
@pytest.mark.parametrize("keys", [{}, {"input": "input_ids"}])
def test_several_inputs_keep_their_names_and_the_mask_comes_along(value, keys):
    inputs = decode(value, **keys).inputs
    assert {name: array.tolist() for name, array in inputs.items()} == LISTS
    assert inputs["input_ids"].dtype == np.int64


@pytest.mark.parametrize("value", [*SAME.values(), *NAMED.values()], ids=[*SAME, *NAMED])
@settings(max_examples=15)
@given(data=st.data())
def test_damage_is_a_rejection_at_worst(value, data):
    outcome(data.draw(damaged(value)))
