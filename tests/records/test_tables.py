import csv
import io
import json
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from monitor.domain.errors import Cause
from tests.records.clients import raw_request
from tests.support.records import as_json, damaged, decode, fault, outcome, parquet, rejection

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
    "money": 'amount,größe\n"$1,234.50",3\n(0.25),\n',
    "german money": "amount;größe\n1.234,50 €;3\n0,25- €;\n",
    "avro": '{"amount": {"double": 1234.5}, "größe": {"int": 3}}\n{"amount": -0.25}',
    "pandas by index": '{"0": {"amount": 1234.5, "größe": 3}, "1": {"amount": -0.25}}',
    "seldon": '{"data": {"names": ["größe", "amount"], "ndarray": [[3, 1234.5], [null, -0.25]]}}',
    "full width": "amount,größe\n\uff11234\uff0e5,\uff13\n-0.25,\n",
    "a zero byte": '"amount",größe,note\n1234.5,3,a\0b\n-0.25,,\n',
    "pasted json lines": '```json\n// May\n{"amount": 1234.5, "größe": 3}\n{"amount": -0.25}\n```',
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
        ("amount,größe\n#DIV/0!,1\n", Cause.WRONG_TYPE, "is a spreadsheet's error"),
        ("amount,größe\n(-1),1\n", Cause.WRONG_TYPE, "'(-1)' is not a number"),
        ("amount,größe\nEUR,cm\n1,2\n", Cause.WRONG_TYPE, "line 2 holds no numbers, like a row"),
        ("amount,größe\n1,2\n,\n3,4\n", Cause.EMPTY, "line 3 is empty"),
        ("amount;größe\n1.5;2,5\n", Cause.WRONG_TYPE, "records.decimal"),
        ("amount,größe,labels\n1,2,cat\n", Cause.BAD_LABELS, "line 2"),
        ('{"amount": 1}\n{"amount": ', Cause.MALFORMED, "line 2 is not JSON"),
        ('{"amount": 1}\n{"other": 1}', Cause.MALFORMED, "line 2 holds none"),
        ('{"amount": [1, 2], "größe": 2}', Cause.WRONG_TYPE, "row 1, amount"),
        ('{"amount": [1], "größe": [{}]}', Cause.WRONG_TYPE, "a column holds objects"),
    ],
)
def test_a_bad_table_names_its_line(text, cause, message):
    error = fault(text.encode(), features=FEATURES)
    assert error.cause is cause
    assert message in str(error)


@pytest.mark.parametrize(
    "value",
    [
        b"x,note\n1,a\noops,b\n3,c\n",
        b'x,note\n1,a\n2,"open\n3,c\n',
        b"x,note\n1,a\n2,b,c\n3,c\n",
        b'{"x": 1}\n{"x": 2\n{"x": 3}\n',
        as_json([{"x": 1}, "two", {"x": 3}]),
        as_json({"instances": [{"x": 1}, {"x": None}, {"x": 3}]}),
        parquet({"x": [1, None, 3]}),
        b"x,note\n1,a\n,\n\n3,c\n,\n,\n",
        as_json({"columns": ["x"], "data": [[1], [2, 2], [3]]}),
    ],
    ids=range(9),
)
def test_one_bad_row_costs_that_row(value):
    batch = decode(value, features=["x"])
    assert (batch.inputs.tolist(), batch.bad_rows.count) == ([[1], [3]], 1)
    assert batch.placement.places.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("rows", "kept", "left_out"),
    [
        ("sum,1\nmin,2\nsum,7", [1, 2, 7], 0),
        ("a,1\nb,2\nSum,3", [1, 2], 0),
        ("a,1\nb,2\nSum,7", [1, 2], 1),
        ("a,1\nb,2\nGesamt:,3\nAverage,1.5", [1, 2], 0),
        ("a,1\nb,2\nNorth Total,3\nc,4\nd,5\nSouth Total,9\nGrand Total,12", [1, 2, 4, 5], 0),
        ("a,1\nb,2\nc,4\n,7", [1, 2, 4], 0),
        ("a,1\nb,2\n,3\nmean,9", [1, 2, 3, 9], 0),
        ("a,0\nb,0\nsum,0\nc,1", [0, 0, 0, 1], 0),
    ],
)
def test_a_last_row_named_sum_is_data_or_totals_or_draws_a_message(rows, kept, left_out):
    batch = decode(f"query,x\n{rows}\n".encode(), features=["x"])
    assert batch.inputs.ravel().tolist() == kept
    assert (batch.bad_rows.count if batch.bad_rows else 0) == left_out


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [[1], [0], [2], [0]]),
        ({"unseen": -1}, [[1], [0], [-1], [0]]),
        ({"one_hot": True}, [[0, 1], [1, 0], [0, 0], [1, 0]]),
    ],
)
def test_categories(keys, expected):
    plan = {"name": "plan", "categories": ["free", "plus"], "fill": "free", **keys}
    batch = decode(b"n,plan\n1,plus\n2, Free\n3,team\n4,\n", features=[plan])
    assert batch.inputs.tolist() == expected
    assert batch.shares["unseen_categories"].tolist() == [0, 0, 1, 0]
    assert batch.shares["missing_values"].tolist() == [0, 0, 0, 1]
    assert "`categories`" in str(rejection(b"plan\nplus\n", features=["plan"]))


def test_parquet_without_its_reader_says_what_to_install(monkeypatch):
    value = parquet({"x": [1]})
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "bn-drift-monitor[parquet]" in str(rejection(value, features=["x"]))


def test_parquet_is_sized_by_its_footer():
    many = parquet({"x": np.zeros(1_000_001, np.int8)})
    assert rejection(many, features=["x"]).cause is Cause.OVERSIZED
    long = parquet({"text": ["a" * 100_000]}, compression="zstd", write_statistics=False)
    assert "a row group takes" in str(rejection(long, max_size="16KiB"))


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


CELLS = st.sampled_from(
    ["", "1", "1,5", "1.234", "1e999", "nan", "a", "A ", "Total", "\0", "é"]
) | st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.sampled_from([[], {}]))


@given(
    st.lists(st.dictionaries(st.sampled_from(["x", "X", "c", "labels", "s"]), CELLS), max_size=4)
)
def test_any_cells_are_a_rejection_at_worst(rows):
    features = [{"name": "x", "fill": 0}, {"name": "c", "categories": ["a", "1"], "one_hot": True}]
    columns = {name: [row.get(name) for row in rows] for name in ("x", "c", "labels", "s")}
    lines = [";".join(map(str, row)) for row in (columns, *zip(*columns.values(), strict=True))]
    for value in (as_json(*rows), as_json(rows), as_json(columns), "\n".join(lines).encode()):
        outcome(value, features=features, segment={"field": "s"})
        outcome(value, input="c", id={"field": "s"})


@given(damaged(parquet({"amount": [1.5, 2], "größe": ["3", None]})))
def test_damaged_parquet_is_a_rejection_at_worst(value):
    outcome(value, features=FEATURES)


@pytest.mark.parametrize(
    "value",
    [
        parquet({"a": [1, 2], "shop": [7, 8]}),
        as_json({"a": [1, 2], "shop": [7, 8]}),
        raw_request({"a": np.array([1, 2]), "b": np.array([0, 0]), "shop": np.array([7, 8])}),
    ],
)
def test_a_column_of_numbers_gives_segments(value):
    batch = decode(value, features=["a"], segment={"field": "shop"})
    assert (batch.inputs.tolist(), list(batch.placement.segments)) == ([[1], [2]], ["7", "8"])


@pytest.mark.parametrize(
    "value", [b"a;b\n3.5;1\n1,5;1\n2,125;1\n", as_json([None, {"a": 1.5}, {"a": 2.125}])]
)
def test_a_bad_first_row_costs_no_other(value):
    batch = decode(value, features=["a"])
    assert (batch.inputs.tolist(), batch.bad_rows.count) == ([[1.5], [2.125]], 1)


def test_explanations_by_feature_are_not_a_row():
    value = as_json({"predictions": [1], "explanations": {"a": 0.3}})
    assert decode(value, features=["a"]) is None
