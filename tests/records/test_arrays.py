import io
import json
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from monitor.domain.errors import BadRecord, Cause
from tests.support.records import damaged, decode, memory_under, npy, npz, outcome, rejection

INPUTS = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
LABELS = np.array([0, 2, 1, 2])
SAVED = {
    "npy": npy(INPUTS),
    "npz": npz(inputs=INPUTS, labels=LABELS),
    "compressed": npz(inputs=INPUTS, labels=LABELS, compressed=True),
    "safetensors": safetensors.numpy.save({"inputs": INPUTS, "labels": LABELS}),
}


def npy_header(shape, descr="<f4"):
    buffer = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()


def safetensors_of(entry, data):
    header = json.dumps({"inputs": entry | {"data_offsets": [0, len(data)]}}).encode()
    return len(header).to_bytes(8, "little") + header + data


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@given(
    arrays.arrays(
        st.sampled_from(["<f2", ">f4", "<f4", ">f8", "u1", ">i4", "<i8"]),
        arrays.array_shapes(max_dims=4),
        elements=st.integers(0, 100),
    ),
    st.sampled_from("CF"),
    st.sampled_from([npy, lambda a: npz(inputs=a), lambda a: npz(inputs=a, compressed=True)]),
)
def test_any_byte_order_or_layout_gives_the_same_array(array, order, save):
    inputs = decode(save(np.asarray(array, order=order))).inputs
    assert np.array_equal(inputs, array)
    assert inputs.dtype == array.dtype.newbyteorder("=")
    assert inputs.flags.c_contiguous
    assert inputs.flags.writeable


@pytest.mark.parametrize("kind", ["npz", "compressed", "safetensors"])
def test_labels_come_with_inputs(kind):
    batch = decode(SAVED[kind], layout="NHWC")
    assert np.array_equal(batch.inputs, INPUTS)
    assert (batch.labels.tolist(), batch.layout) == ([0, 2, 1, 2], "NHWC")


@pytest.mark.parametrize("labels", [LABELS[:, None], LABELS.astype(">f4"), np.eye(3)[LABELS]])
def test_labels_as_people_save_them(labels):
    assert decode(npz(inputs=INPUTS, labels=labels)).labels.tolist() == [0, 2, 1, 2]


def test_arrays_may_have_other_names():
    saved = npz(x=INPUTS, y=LABELS, labels=np.array(["unused"]))
    assert decode(saved, input="x", labels="y").labels.tolist() == [0, 2, 1, 2]
    assert "only 'x', 'y'" in str(rejection(saved, input="z"))


def test_bfloat16_widens():
    data = INPUTS.astype(ml_dtypes.bfloat16).tobytes()
    saved = safetensors_of({"dtype": "BF16", "shape": [4, 2, 3]}, data)
    assert np.array_equal(decode(saved).inputs, INPUTS)


@pytest.mark.parametrize("length", [0x7B, 0x0280, 0x4D42, 0x0A])
def test_a_header_length_that_looks_like_another_format(length):
    header = b'{"inputs":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'.ljust(length + 0x10000)
    assert decode(len(header).to_bytes(8, "little") + header + b"\7").inputs.tolist() == [7]


BAD = {
    "nothing": (b"", Cause.EMPTY),
    "no samples": (npy(INPUTS[:0]), Cause.EMPTY),
    "scalar": (npy(np.float32(1)), Cause.WRONG_SHAPE),
    "negative length": (npy_header((-1, 4)), Cause.WRONG_SHAPE),
    "nan": (npy(INPUTS * np.nan), Cause.NON_FINITE),
    "infinity": (npy(INPUTS + np.inf), Cause.NON_FINITE),
    "several strings a sample": (npy(np.array([["a", "b"]])), Cause.WRONG_SHAPE),
    "complex": (npy(INPUTS * 1j), Cause.WRONG_TYPE),
    "float8": (safetensors_of({"dtype": "F8_E5M2", "shape": [1]}, b"1"), Cause.WRONG_TYPE),
    "objects": (npy(np.array([{}])), Cause.PICKLED),
    "objects in npz": (npz(inputs=np.array([{}])), Cause.PICKLED),
    "pickle": (pickle.dumps(INPUTS), Cause.PICKLED),
    "old pickle": (pickle.dumps(INPUTS, 0), Cause.PICKLED),
    "torch.save": (zipped({"batch/data.pkl": b""}), Cause.PICKLED),
    "two arrays in one": (npy(INPUTS) * 2, Cause.MALFORMED),
    "terabyte npy": (npy_header((1 << 20, 1 << 20)), Cause.MALFORMED),
    "terabyte npz": (zipped({"inputs.npy": npy_header((1 << 40,))}), Cause.MALFORMED),
    "terabyte safetensors": (
        safetensors_of({"dtype": "U8", "shape": [1 << 40]}, b"1"),
        Cause.MALFORMED,
    ),
    "endless header": (b"\x93NUMPY\2\0\xff\xff\xff\xff", Cause.OVERSIZED),
    "deep header": (
        b"\x93NUMPY\1\0" + (9001).to_bytes(2, "little") + b"-" * 9000 + b"1",
        Cause.MALFORMED,
    ),
    "bzip2": (zipped({"inputs.npy": npy(INPUTS)}, zipfile.ZIP_BZIP2), Cause.MALFORMED),
    "too few labels": (npz(inputs=INPUTS, labels=LABELS[:3]), Cause.BAD_LABELS),
    "negative label": (npz(inputs=INPUTS, labels=LABELS - 1), Cause.BAD_LABELS),
    "fractional label": (npz(inputs=INPUTS, labels=LABELS / 4), Cause.BAD_LABELS),
    "named labels": (npz(inputs=INPUTS, labels=np.array(list("abcd"))), Cause.BAD_LABELS),
}


@pytest.mark.parametrize(("value", "cause"), BAD.values(), ids=BAD)
def test_bad_records_have_their_cause(value, cause):
    with memory_under(2 << 20):
        assert rejection(value).cause is cause


def test_limits_are_checked_before_allocating():
    bomb = npz(inputs=np.zeros((32, 1 << 20), np.uint8), compressed=True)
    crowd = zipped(dict.fromkeys(map(str, range(5000)), b""))
    with memory_under(1 << 20):
        assert rejection(bomb, max_size="1MiB").cause is Cause.OVERSIZED
        assert rejection(bomb, max_size="1KiB").cause is Cause.OVERSIZED
        assert rejection(crowd).cause is Cause.OVERSIZED


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_no_truncated_record_decodes(saved):
    assert all(isinstance(outcome(saved[:end]), BadRecord) for end in range(len(saved)))


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
@given(data=st.data())
def test_damage_is_a_rejection_at_worst(saved, data):
    outcome(data.draw(damaged(saved)))
