from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.errors import BadRecord
from monitor.records.labels import MAX_BYTES, read_labels
from tests.support.records import damaged


@pytest.mark.parametrize(
    "text",
    [
        "id,label\né,3\né,0\n7,1\n",
        "\ufeffID;Label\r\né;3\r\n;\r\n\r\né;0,0\r\n7;1\r\n",
        'Labels of June\n\n,"label","id"\n0,3.0,"é"\n1,0.0,é\n2, 1, 7\n',
        "id,label\né,3E+00\né,0.000000000000000000e+00\n7,\uff11\n",
        "id\tlabels\né\t3\né\t0\n7\t1",
        '{"id": "é", "labels": [3, 0]}\n\n{"id": 7, "label": 1}\n',
        '```json\n// June\n{"id": "é", "labels": [3, 0]}\n# July\n{"id": 7, "label": 1}\n```',
        "# id,label\né,3\né,0\n7,1\n",
        '[\n  {"id": "\\u00e9", "labels": [3, 0]},\n  {"id": "7", "label": "1"}\n]',
    ],
)
def test_labels_as_people_save_them(text):
    assert read_labels(text.encode()) == {"é": [3, 0], "7": [1]}


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"id,label\na,shirt\n", "line 2: 'shirt' is not a class index"),
        (b"id,label\na,1\nb,\n", "line 3 has no label"),
        (b"id;label\na;1,000\n", "not a class index"),
        (b"a,1\nb,2\n", "no column 'id', 'label'"),
        (b'{"id": "a", "label": true}', "entry 1: True is not a class index"),
        (b'{"id": "a", "label": -1}', "not a class index"),
        (b'{"id": "a", "label": 1', "cannot be read"),
        (b"[" * 100_000, "cannot be read"),
        (b"", "there are no labels"),
        (b"id,label\n", "there are no labels"),
        ("id,label\né,1".encode("cp1252"), "not UTF-8"),
        (b" " * (MAX_BYTES + 1), "at most 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(data, message):
    with pytest.raises(BadRecord, match=message):
        read_labels(data)


def test_labels_may_be_the_names_of_classes():
    classes = ("cat", "Guinea pig")
    assert read_labels(b"Checked;\nID;Label\na;guinea pig\na;cat\n", classes) == {"a": [1, 0]}
    with pytest.raises(BadRecord, match=r"line 2: 'dog' is not .* 'cat', 'Guinea pig'"):
        read_labels(b"id,label\na,dog\n", classes)


SAMPLES = [b'id,label\n"a",1\nb,cat\nTotal,1\n', b'{"id": "a", "labels": [1, "cat"]}\n' * 2]


@given(st.sampled_from(SAMPLES).flatmap(damaged))
def test_damage_is_a_rejection_at_worst(data):
    with suppress(BadRecord):
        assert all(n >= 0 for labels in read_labels(data, ("cat",)).values() for n in labels)
