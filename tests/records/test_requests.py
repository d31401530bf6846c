"""Requests as the real clients make them."""

import base64
import json

import ml_dtypes
import numpy as np
import pytest
from cloudevents.core.bindings.kafka import to_binary_event, to_structured_event
from cloudevents.core.v1.event import CloudEvent
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from tritonclient.grpc import service_pb2

from monitor.domain.errors import BadRecord, Cause
from tests.records.clients import http_request, json_request, raw_request, typed_request
from tests.support.records import damaged, decode, encoded, memory_under, npy, outcome, rejection

TENSOR = np.random.default_rng(0).normal(size=(2, 3, 4, 4)).astype(np.float32)
PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), dtype=np.uint8)
PNG = encoded(Image.fromarray(PIXELS))
BASE64 = base64.b64encode(PNG).decode()


def event(body, mode, kind="request", **attributes):
    attributes = {
        "type": f"org.kubeflow.serving.inference.{kind}",
        "source": "http://localhost:9081/",
        "id": "event-1",
        "datacontenttype": "application/json"
        if isinstance(body, dict)
        else "application/octet-stream",
    } | attributes
    message = mode(CloudEvent(attributes, body))
    return {"value": message.value, "headers": message.headers}


def edited(**keys):
    entry = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
    return json.dumps({"inputs": [entry | keys]}).encode()


ENCODINGS = pytest.mark.parametrize(
    "encode", [json_request, http_request, raw_request, typed_request]
)
MODES = pytest.mark.parametrize("mode", [to_binary_event, to_structured_event])


@ENCODINGS
@given(
    arrays.arrays(
        st.sampled_from(["f4", "f8", "u1", "u2", "u8", "i1", "i4", "i8", "?"]),
        arrays.array_shapes(max_dims=4, max_side=3),
        elements={"allow_nan": False, "allow_infinity": False},
    )
)
def test_a_request_decodes_as_the_npy_of_its_tensor(encode, array):
    found, expected = decode(encode({"pixels": array})).inputs, decode(npy(array)).inputs
    assert found.dtype == expected.dtype
    assert np.array_equal(found, expected)


@pytest.mark.parametrize("encode", [http_request, raw_request])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision(encode, dtype):
    half = TENSOR.astype(dtype)
    assert np.array_equal(decode(encode({"x": half})).inputs, half.astype(np.float32))


@ENCODINGS
def test_config_names_the_tensor_the_layout_and_the_segment(encode):
    tensors = {"size": np.ones(3, np.int32), "pixels": TENSOR, "labels": np.array([4, 5])}
    value = encode(tensors, id="r-1", parameters={"camera": "Tür"})

    batch = decode(value, input="pixels", layout="NHWC", segment={"field": "camera"})

    assert np.array_equal(batch.inputs, TENSOR)
    assert (batch.labels.tolist(), batch.layout, batch.segment, batch.id) == (
        [4, 5],
        "NHWC",
        "Tür",
        "r-1",
    )
    assert "'size' holds 3 samples and 'pixels' 2" in str(rejection(value))


@ENCODINGS
def test_bytes_are_images_of_any_size(encode):
    files = [PNG, encoded(Image.new("L", (2, 3), 9))]
    if encode is json_request:
        files = [base64.b64encode(file) for file in files]
    first, second = decode(encode({"image": np.array(files, dtype=object)})).inputs
    assert np.array_equal(first, PIXELS.transpose(2, 0, 1))
    assert np.array_equal(second, np.full((1, 3, 2), 9))


@ENCODINGS
def test_a_tensor_for_each_feature(encode):
    value = encode({"b": np.array([[3.0], [5.0]]), "a": np.array([1, 2])})
    batch = decode(value, features=["a", {"name": "b", "mean": 1, "std": 2}])
    assert batch.inputs.tolist() == [[1, 1], [2, 2]]


def test_nested_data():
    value = edited(shape=list(TENSOR.shape), data=TENSOR.tolist())
    assert np.array_equal(decode(b"\xef\xbb\xbf\r\n" + value).inputs, TENSOR)


@pytest.mark.parametrize("index", [b"\0", b"\2", b"\2\x0a", b"\2\x14"])
def test_schema_registry_prefix(index):
    value = b"\0\0\0\0\x2a" + index + raw_request({"x": TENSOR})
    assert np.array_equal(decode(value).inputs, TENSOR)


def test_long_lists_of_typed_integers():
    array = np.random.default_rng(0).integers(0, 256, (8, 100_000), dtype=np.uint8)
    assert np.array_equal(decode(typed_request({"x": array})).inputs, array)


@pytest.mark.parametrize(
    "instance",
    [
        {"image": {"b64": BASE64}},
        {"image_bytes": {"b64": BASE64}, "key": "1"},
        {"data": BASE64},
        {"b64": BASE64},
    ],
)
def test_v1_images(instance):
    batch = decode(json.dumps({"instances": [instance] * 2}).encode())
    assert np.array_equal(batch.inputs, [PIXELS.transpose(2, 0, 1)] * 2)


def test_v1_arrays():
    inputs = decode(json.dumps({"instances": TENSOR.tolist()}).encode()).inputs
    assert inputs.dtype == np.float32
    assert np.array_equal(inputs, TENSOR)


@MODES
@pytest.mark.parametrize(
    "body", [{"instances": TENSOR.tolist()}, http_request({"x": TENSOR})], ids=["v1", "binary"]
)
def test_cloudevents(mode, body):
    logged = event(body, mode, metadata=json.dumps({"X-Camera": ["door"]}))
    batch = decode(**logged, segment={"header": "x-camera"})
    assert np.array_equal(batch.inputs, TENSOR)
    assert (batch.segment, batch.id) == ("door", "event-1")


@MODES
@pytest.mark.parametrize("metadata", ["", "{}", "null", "{broken", '{"segment": []}'])
def test_a_request_without_usable_metadata_still_counts(mode, metadata):
    assert decode(**event(npy(TENSOR), mode, metadata=metadata)).segment == ""


@MODES
def test_a_request_logged_twice_has_one_key(mode):
    def key(body, **attributes):
        return decode(**event(body, mode, **attributes)).repeat_key

    transformer = key(PNG, component="transformer", source="http://transformer/")
    assert transformer == key(npy(TENSOR), component="predictor") is not None
    assert transformer != key(PNG, component="transformer", id="event-2")
    assert key(PNG) != key(PNG, source="http://another/")
    assert decode(**event(PNG, mode, component="transformer"), component="predictor") is None


@ENCODINGS
def test_a_reused_request_id_is_not_a_repeat(encode):
    first, again, other = (decode(encode({"x": x}, id="1")) for x in (TENSOR, TENSOR, TENSOR + 1))
    assert first.repeat_key == again.repeat_key != other.repeat_key
    assert decode(encode({"x": TENSOR})).repeat_key is None


def test_responses_are_skipped():
    output = {"name": "scores", "datatype": "FP32", "shape": [1]}
    binary = {"outputs": [output | {"parameters": {"binary_data_size": 4}}]}
    protobuf = service_pb2.ModelInferResponse(
        model_name="net", outputs=[output], raw_output_contents=[bytes(4)]
    )
    for value in (
        json.dumps({"model_name": "net", "outputs": [output | {"data": [1]}]}).encode(),
        json.dumps(binary).encode() + bytes(4),
        protobuf.SerializeToString(),
        b'{"predictions": [[0.1, 0.9]]}',
    ):
        assert decode(value) is None
    for mode in (to_binary_event, to_structured_event):
        assert decode(**event(None, mode, "response")) is None
        assert rejection(**event(None, mode)).cause is Cause.EMPTY


BAD = {
    "too few values": (edited(shape=[1, 3]), Cause.WRONG_SHAPE),
    "transposed": (edited(data=[[1], [2]]), Cause.WRONG_SHAPE),
    "ragged": (edited(data=[[1], 2]), Cause.WRONG_SHAPE),
    "dynamic axis": (edited(shape=[-1, 2]), Cause.WRONG_SHAPE),
    "terabyte": (edited(shape=[1 << 20, 1 << 20]), Cause.OVERSIZED),
    "unknown type": (edited(datatype="FP128"), Cause.WRONG_TYPE),
    "text": (edited(data=[1, "2"]), Cause.WRONG_TYPE),
    "one long string": (edited(data=["x" * 20_000] + [0] * 5000), Cause.WRONG_TYPE),
    "wraps around": (edited(datatype="UINT8", data=[1, 256]), Cause.WRONG_TYPE),
    "fraction": (edited(datatype="INT32", data=[1, 0.5]), Cause.WRONG_TYPE),
    "null": (edited(data=[1, None]), Cause.NON_FINITE),
    "nan": (edited(data=[1, float("nan")]), Cause.NON_FINITE),
    "overflow": (edited(data=[1, 1e300]), Cause.NON_FINITE),
    "not an image": (edited(datatype="BYTES", data=["data:image/png,a", "b"]), Cause.WRONG_TYPE),
    "no inputs": (b'{"inputs": []}', Cause.EMPTY),
    "no instances": (b'{"instances": []}', Cause.EMPTY),
    "deep": (b'{"instances":' + b"[" * 100 + b"1" + b"]" * 100 + b"}", Cause.WRONG_SHAPE),
    "deeper": (b'{"instances":' + b"[" * 50_000, Cause.MALFORMED),
    "deeper binary": (b'{"binary_data_size":' + b"[" * 50_000, Cause.MALFORMED),
    "a crowd of lists": (b'{"instances":[' + b"[]," * 300_000 + b"[]]}", Cause.OVERSIZED),
    "event in an event": (
        b'{"specversion": "1.0", "data": {"specversion": "1.0"}}',
        Cause.MALFORMED,
    ),
    "other json": (b'{"hello": 1}', Cause.MALFORMED),
}


@pytest.mark.parametrize(("value", "cause"), BAD.values(), ids=BAD)
def test_bad_requests_have_their_cause(value, cause):
    with memory_under(1 << 20):
        assert rejection(value, max_size="1MiB").cause is cause


@pytest.mark.parametrize("encode", [json_request, http_request, raw_request])
def test_no_truncated_request_decodes(encode):
    value = encode({"x": TENSOR[0, 0]})
    assert all(isinstance(outcome(value[:end]), BadRecord) for end in range(len(value)))


@ENCODINGS
@given(data=st.data())
def test_damage_is_a_rejection_at_worst(encode, data):
    value = encode({"x": PIXELS[:1, :2]}, id="1", parameters={"camera": 3})
    outcome(data.draw(damaged(value)), segment={"field": "camera"})


KEYS = (
    "inputs instances name shape datatype data parameters binary_data_size "
    "specversion data_base64 type metadata b64 uri id a"
)
DOCUMENTS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["FP32", "BYTES", "", BASE64]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
    max_leaves=8,
)


@given(DOCUMENTS, st.sampled_from(KEYS.split()), st.sampled_from([[], ["a"]]))
def test_any_json_is_a_rejection_at_worst(document, key, features):
    for value in (json.dumps({key: document}).encode(), edited(**{key: document})):
        outcome(value, features=features, segment={"field": "a"})
