import json

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, UsageError
from monitor.sources.files import read_files, split_records
from monitor.sources.labelled import read_labelled_folder
from tests.support.records import decode, memory_under, npy, npz

SMALL = DecodeSettings(max_size="4KiB")
INPUTS = np.arange(100 * 60, dtype=np.float32).reshape(100, 3, 20)
LABELS = np.arange(100) % 7
SAVERS = {
    "npy": lambda x, y: npy(x),
    "fortran": lambda x, y: npy(np.asfortranarray(x)),
    "npz": lambda x, y: npz(inputs=x, labels=y),
    "compressed": lambda x, y: npz(labels=y, inputs=np.asfortranarray(x), compressed=True),
    "safetensors": lambda x, y: safetensors.numpy.save({"inputs": x, "labels": y}),
}
EACH_SAVER = pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(value)
    return path


def assert_whole(batches):
    assert np.array_equal(np.concatenate([batch.inputs for batch in batches]), INPUTS)
    if batches[0].labels is not None:
        assert np.array_equal(np.concatenate([batch.labels for batch in batches]), LABELS)


@EACH_SAVER
def test_a_file_larger_than_a_record_is_read_in_chunks(tmp_path, save):
    path = write(tmp_path / "inputs", save(INPUTS, LABELS))
    batches = [batch for _, batch in read_files([path], SMALL, chunk=32)]
    assert list(map(len, batches)) == [32, 32, 32, 4]
    assert_whole(batches)


@EACH_SAVER
def test_memory_does_not_grow_with_the_file(tmp_path, save):
    path = write(tmp_path / "inputs", save(np.zeros((2048, 8192), np.uint8), np.zeros(2048)))
    with memory_under(4 << 20):
        assert sum(len(batch) for _, batch in read_files([path], SMALL, chunk=32)) == 2048


@EACH_SAVER
def test_a_large_file_is_split_into_records(tmp_path, save):
    path = write(tmp_path / "inputs", save(INPUTS, LABELS))
    assert_whole([decode(value, max_size=4096) for value in split_records(path, 4096)])
    assert list(split_records(path, 1 << 20)) == [path.read_bytes()]


def test_a_small_file_that_expands_too_far_is_split_too(tmp_path):
    path = write(tmp_path / "zeros.npz", npz(inputs=np.zeros((100, 100)), compressed=True))
    assert (
        sum(len(decode(value, max_size=4096)) for value in split_records(path, 4096, SMALL)) == 100
    )


def test_what_cannot_be_split_is_refused(tmp_path):
    for value in (npy(np.zeros((2, 1000))), b"\xff\xd8\xff" + bytes(5000)):
        with pytest.raises(BadRecord, match=r"large: .*max_size"):
            list(split_records(write(tmp_path / "large", value), 4096))


@pytest.mark.parametrize(
    "lines",
    [
        ["Title", "x,note,site"] + [f'{n},"two\nlines",s{n // 600}' for n in range(1000)],
        [json.dumps({"x": n, "site": f"s{n // 600}"}) for n in range(1000)],
    ],
    ids=["csv", "json lines"],
)
def test_tables_are_streamed_and_split(tmp_path, lines):
    path = write(tmp_path / "rows", "\n".join(lines).encode())
    decoding = DecodeSettings(max_size=4096, features=["x"], segment={"field": "site"})

    streamed = [batch for _, batch in read_files([path], decoding, chunk=500)]
    sent = [
        decode(value, max_size=4096, features=["x"])
        for value in split_records(path, 4096, decoding)
    ]

    assert [(len(batch), batch.segment) for batch in streamed] == [
        (500, "s0"),
        (100, "s0"),
        (400, "s1"),
    ]
    for batches in (streamed, sent):
        assert np.concatenate([batch.inputs for batch in batches]).ravel().tolist() == list(
            range(1000)
        )


def test_a_json_list_may_hold_several_segments(tmp_path):
    path = write(tmp_path / "rows.json", b'[{"x": 1, "site": "a"}, {"x": 2, "site": "b"}]')
    decoding = DecodeSettings(features=["x"], segment={"field": "site"})
    assert [batch.segment for _, batch in read_files([path], decoding)] == ["a", "b"]


def test_folders_are_walked_in_sorted_order(tmp_path):
    for name in ("b.npy", "a/2.NPY", "a/1.npy"):
        write(tmp_path / name, npy(INPUTS[:1]))
    write(tmp_path / ".DS_Store", b"litter")
    write(tmp_path / "response.json", b'{"predictions": [1]}')
    found = [(path.name, batch.segment) for path, batch in read_files([tmp_path], SMALL)]
    assert found == [("1.npy", ""), ("2.NPY", ""), ("b.npy", "")]


def test_a_request_logged_in_two_files_counts_once(tmp_path):
    for name in ("a.json", "b.json"):
        write(
            tmp_path / name, b'{"specversion": "1.0", "id": "1", "data": {"instances": [[1], [2]]}}'
        )
    assert [path.name for path, _ in read_files([tmp_path], SMALL, chunk=1)] == ["a.json"] * 2


def test_errors_name_the_file(tmp_path):
    (tmp_path / "bare").mkdir()
    write(tmp_path / "cut.npy", npy(INPUTS)[:-1])
    write(tmp_path / "late.npy", npy(np.where(INPUTS < 5999, INPUTS, np.nan)))
    write(tmp_path / "empty.csv", b"")
    for name, message in {
        "absent.npy": "no such file",
        "bare": "the folder holds no files",
        "cut.npy": "damaged or truncated",
        "late.npy": "the inputs hold NaN",
        "empty.csv": "the record is empty",
    }.items():
        with pytest.raises(UsageError, match=f"{name}: {message}"):
            list(read_files([tmp_path / name], SMALL, chunk=8))


def labels_of(folder, names, classes=None):
    for name in names:
        (folder / name).mkdir()
        for number in range(4):
            Image.new("L", (2, 2)).save(folder / name / f"{number}.PNG")
    write(folder / "README.txt", b"stray")
    return [
        (p.parent.name, b.labels.item()) for p, b in read_labelled_folder(folder, SMALL, classes)
    ]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (None, {"cat": 0, "dog": 1}),
        (["dog", "bird", "cat"], {"cat": 2, "dog": 0}),
        (["dog", "bird", "cat"], {"0": 0, "2": 2}),
        (None, {str(number): number for number in range(11)}),
    ],
)
def test_class_folders_give_labels_in_a_mixed_order(tmp_path, classes, expected):
    found = labels_of(tmp_path, expected, classes)
    assert dict(found) == expected
    assert len(found) == 4 * len(expected)
    assert found != sorted(found)


def test_an_unknown_class_folder_is_an_error(tmp_path):
    with pytest.raises(UsageError, match="fish: not one of the model's classes"):
        labels_of(tmp_path, ["fish"], ["cat", "dog"])
