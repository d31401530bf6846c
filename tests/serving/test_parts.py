import random

from monitor.serving.parts import PartJoiner, cut_into_parts
from monitor.serving.published import decode_head, decode_swap

KAFKAS_LIMIT = 1_000_000


def parts(whole, stream="cameras"):
    return [value for _, value in cut_into_parts(stream, whole)]


def test_parts_fit_a_broker_and_join_in_any_order():
    whole = b'"' * 1_000_000 + b"\\" * 500_000
    values, joiner = parts(whole), PartJoiner("cameras")
    assert max(map(len, values)) < KAFKAS_LIMIT
    assert {(decode_swap(value), decode_head(value)) for value in values} == {(None, None)}
    random.Random(0).shuffle(values)
    assert list(map(joiner.add, values)) == [None] * (len(values) - 1) + [whole]


def test_parts_of_an_unfinished_swap_or_another_stream_are_never_mixed_in():
    old, new, joiner = parts(b"a" * 900_000), parts(b"b" * 900_000), PartJoiner("cameras")
    strays = [*old[1:], new[0], *parts(b"b" * 900_000, "docks"), b"junk", new[1]]
    assert set(map(joiner.add, strays)) == {None}
    assert joiner.add(new[2]) == b"b" * 900_000
