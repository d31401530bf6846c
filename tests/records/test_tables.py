import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from monitor.domain.errors import Cause
from tests.support.records import damaged, decode, fault, outcome, rejection

FEATURES = ["amount", {"name": "größe", "mean": 1, "std": 2, "fill": 5}]
EXPECTED = [[1234.5, 1], [-0.25, 2]]
SAME = {
    "plain": "amount,größe\n1234.5,3\n-0.25,\n",
    "other columns": 'note,größe,amount\n"a,\n""b""",3,1234.5\n#7,NA,-0.25',
    "windows": "\ufeffamount,größe\r\n1234.5,3\r\n-0.25,\r\n",
    "old mac": "amount,größe\r1234.5,3\r-0.25,\r",
    "tabs": "amount\tgröße\n1234.5\t3\n-0.25\t\n",
    "german": "sep=;\namount;größe\n1.234,5;3\n-0,25;\n",
    "thousands": 'amount,größe\n"1,234.5",3\n\N{MINUS SIGN}0.25,null\n',
    "typed": "Amount , Gro\u0308ße\n 1234.5 , 3\n\n-2.5e-1, n/a\n",
    "titles": "Export of May\n\namount,größe\n1234.5,3\n,\n# checked\n-0.25,,\n",
    "sums": "name,amount,größe\ntotal,1234.5,3\nb,-0.25,\nTotal,1234.25,3\n",
    "json lines, old mac": '{"amount": 1234.5, "größe": 3}\r{"amount": -0.25}\r',
    "joined files": "amount,größe\n1234.5,3\namount,größe\n-0.25,\n",
    "json lines": '\ufeff{"amount": 1234.5, "größe": 3}\r\n\r\n{"amount": "-0.25"}',
    "json list": '[{"amount": 1234.5, "größe": 3},\n{"amount": -0.25, "größe": null}]',
    "instances": '{"instances": [{"amount": 1234.5, "größe": 3}, {"amount": -0.25}]}',
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_table_as_people_save_it(text):
    batch = decode(text.encode(), features=FEATURES)
    assert (batch.inputs.tolist(), batch.inputs.dtype) == (EXPECTED, np.float32)


@given(
    arrays.arrays(
        "f4",
        st.tuples(st.integers(1, 5), st.just(3)),
        elements={"allow_nan": False, "allow_infinity": False},
    ),
    st.sampled_from(",;\t|"),
    st.text('a é,;\t|"#\n'),
)
def test_csv_and_json_lines_keep_every_value(array, delimiter, note):
    rows = [{"note": note, "c": c, "a": a, "b": b} for a, b, c in array.tolist()]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    for value in (text.getvalue(), "\n".join(map(json.dumps, rows))):
        assert np.array_equal(
            decode(value.encode(), features=list("abc"), decimal=".").inputs, array
        )


def test_columns_give_labels_segment_and_id():
    settings = {
        "features": ["x"],
        "labels": "y",
        "segment": {"field": "site"},
        "id": {"field": "n"},
    }
    batch = decode(b"n,site,x,y\n7,north,true,1\n8,north,FALSE,0\n", **settings)
    assert (batch.inputs.tolist(), batch.labels.tolist()) == ([[1], [0]], [1, 0])
    assert (batch.segment, batch.id) == ("north", "7")
    assert decode(b'{\n"site": 4,\n"x": 1}', **settings).segment == "4"
    assert decode(b"site,x\nnorth,1\nsouth,2\n", **settings).segments == ["north", "south"]


def test_an_ambiguous_number_needs_a_setting():
    value = "amount;größe\n1,234;3\n".encode()
    assert "line 2: '1,234' could be" in str(rejection(value, features=FEATURES))
    assert decode(value, features=FEATURES, decimal=",").inputs[0, 0] == np.float32(1.234)
    assert decode(value, features=FEATURES, decimal=".").inputs[0, 0] == 1234


@pytest.mark.parametrize(
    ("text", "cause", "message"),
    [
        ("amount,größe\n", Cause.EMPTY, "no rows"),
        ("amount,size\n1,2\n", Cause.MALFORMED, "no column 'größe'"),
        ("amount,amount,größe\n1,2,3\n", Cause.MALFORMED, "two columns"),
        ("amount,größe\n1,2\n1\n", Cause.MALFORMED, "line 3 has 1 cells"),
        ("amount,größe\n1,5,2,5\n", Cause.MALFORMED, "line 2 has 4 cells"),
        ('amount,größe,note\n1,2,"open\n3,4,x\n', Cause.MALFORMED, "check the quotes"),
        ('amount\tgröße\n"1"x\t2\n', Cause.MALFORMED, "'\\t' expected"),
        ("amount,größe\n1,2\n,2\n", Cause.NON_FINITE, "line 3: amount has no value"),
        ("amount,größe\ninf,2\n", Cause.NON_FINITE, "line 2: amount is infinite"),
        ("amount,größe\n1,12%\n", Cause.WRONG_TYPE, "line 2, größe: '12%' is not a number"),
        ("amount;größe\n1.5;2,5\n", Cause.WRONG_TYPE, "records.decimal"),
        ("amount,größe,labels\n1,2,cat\n", Cause.BAD_LABELS, "line 2"),
        ('{"amount": 1}\n{"amount": ', Cause.MALFORMED, "line 2 is not JSON"),
        ('{"amount": 1}\n{"other": 1}', Cause.MALFORMED, "line 2 holds none"),
        ('{"amount": [1]}', Cause.WRONG_TYPE, "row 1, amount"),
    ],
)
def test_a_bad_table_names_its_line(text, cause, message):
    error = fault(text.encode(), features=FEATURES)
    assert error.cause is cause
    assert message in str(error)


def test_text_that_cannot_be_read_says_what_to_change():
    assert "UTF-8" in str(rejection("x\n1\n".encode("utf-16"), features=["x"]))
    assert "records.features" in str(rejection(b"x\n1\n"))


@pytest.mark.parametrize("value", [b"x\n1\n", b'{"x": 1}\n', b'{"x": 1}'])
def test_what_may_grow_waits_until_it_has_settled(value):
    assert "still be being written" in str(rejection(value, features=["x"], settled=False))
    assert len(decode(b"[" + b'{"x": 1}' + b"]", features=["x"], settled=False)) == 1


@given(st.sampled_from(list(SAME.values())).map(str.encode).flatmap(damaged))
def test_damage_is_a_rejection_at_worst(value):
    outcome(value, features=FEATURES)
