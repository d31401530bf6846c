"""Inference requests as the real clients make them."""

import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2
from tritonclient.grpc._utils import _get_inference_request
from tritonclient.utils import np_to_triton_dtype


def http_request(tensors, binary=True, id="", parameters=None):
    inputs = [
        tritonclient.http.InferInput(
            name, list(array.shape), np_to_triton_dtype(array.dtype)
        ).set_data_from_numpy(array, binary_data=binary)
        for name, array in tensors.items()
    ]
    outputs = [tritonclient.http.InferRequestedOutput("scores")]
    make = tritonclient.http.InferenceServerClient.generate_request_body
    return make(inputs, outputs, request_id=id, parameters=parameters)[0]


def json_request(tensors, **arguments):
    return http_request(tensors, binary=False, **arguments)


def raw_request(tensors, id="", parameters=None):
    inputs = [
        tritonclient.grpc.InferInput(
            name, list(array.shape), np_to_triton_dtype(array.dtype)
        ).set_data_from_numpy(array)
        for name, array in tensors.items()
    ]
    outputs = [tritonclient.grpc.InferRequestedOutput("scores")]
    request = _get_inference_request(
        "net", inputs, "", id, outputs, 0, False, False, 0, None, parameters
    )
    return request.SerializeToString()


def typed_request(tensors, **arguments):
    request = service_pb2.ModelInferRequest.FromString(raw_request(tensors, **arguments))
    del request.raw_input_contents[:]
    for entry, array in zip(request.inputs, tensors.values(), strict=True):
        kind = {"f": "fp", "i": "int", "u": "uint", "b": "bool", "O": "bytes"}[array.dtype.kind]
        bits = 8 * array.itemsize if kind == "fp" or ("int" in kind and array.itemsize == 8) else ""
        getattr(entry.contents, f"{kind}{bits}_contents").extend(array.ravel().tolist())
    return request.SerializeToString()
