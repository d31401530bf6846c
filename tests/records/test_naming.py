import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.records import decode, npy

VALUE = npy(np.ones((1, 2)))


@pytest.mark.parametrize(
    ("arguments", "segment", "id"),
    [
        ({}, "", None),
        ({"headers": {"segment": b"door", "id": b"7"}, "key": b"k"}, "door", "7"),
        ({"headers": {"x-site": b"north"}, "segment": {"header": "X-Site"}}, "north", None),
        ({"headers": {"segment": b"door"}, "segment": None}, "", None),
        ({"key": b"door", "segment": "key"}, "door", None),
        ({"key": b"7", "id": "key"}, "", "7"),
        ({"path": "a.npy"}, "", "a.npy"),
        ({"path": "door/2030/01/a.npy"}, "door", "door/2030/01/a.npy"),
        ({"path": "2030/a.npy", "segment": "none", "id": "none"}, "", None),
    ],
)
def test_where_segment_and_id_come_from(arguments, segment, id):
    batch = decode(VALUE, **arguments)
    assert (batch.segment, batch.id) == (segment, id)


@pytest.mark.parametrize(
    ("folder", "segment"),
    [
        ("site/gate", "site/gate"),
        ("site/yard/2", "site/yard/2"),
        ("site%2Fgate", "site/gate"),
        ("site/2041", "site/2041"),
        ("site/2041-77", "site/2041-77"),
        ("site/gate/2030-01-02/14", "site/gate"),
        ("door/20300102T1400", "door"),
        ("door/year=2030/month=1/day=2", "door"),
        ("2030-01-02", "2030-01-02"),
    ],
)
def test_nested_folders_are_segments_down_to_a_date(folder, segment):
    batch = decode(VALUE, path=f"{folder}/x~id=7.npy")
    assert (batch.segment, batch.id) == (segment, "7")


def test_subfolder_takes_the_first_folder_alone():
    assert decode(VALUE, path="door/upload-7/a.npy", segment="subfolder").segment == "door"


@pytest.mark.parametrize(
    ("header", "segment"),
    [
        (b"<script>", "<script>"),
        (b"=1+1", "=1+1"),
        ("Tür 摄像头".encode(), "Tür 摄像头"),
        (b"door\0", "door"),
        (b"a\0b\x1b[2J\nc", "a\\x00b\\x1b[2J\\nc"),
        (b"caf\xe9", "caf\\xe9"),
    ],
)
def test_a_segment_stays_text(header, segment):
    assert decode(VALUE, headers={"segment": header}).segment == segment


@given(st.binary(max_size=300))
def test_any_header_gives_a_bounded_segment_that_tells_long_ones_apart(header):
    first, second = (
        decode(VALUE, headers={"segment": header + end}).segment for end in (b"1", b"2")
    )
    assert first != second
    assert len(first) <= 200
    assert min(first.encode()) >= 32
