import numpy as np

from monitor.domain.records import Batch, as_text, is_text


def test_named_inputs_are_cut_together():
    ragged = (np.zeros(1, np.int64), np.ones(2, np.int64), np.full(3, 2))
    batch = Batch({"ids": ragged, "note": as_text(["a", "bb", "ccc"])}, np.array([7, 8, 9]))

    for rows in (slice(None, None, 2), np.array([0, 2])):
        some = batch[rows]
        assert len(some) == 2
        assert [ids.tolist() for ids in some.inputs["ids"]] == [[0], [2, 2, 2]]
        assert some.inputs["note"].tolist() == ["a", "ccc"]
        assert some.labels.tolist() == [7, 9]


def test_text_takes_the_room_of_its_own_strings():
    batch = Batch(as_text(["x" * 10_000, *["y"] * 99]))

    assert is_text(batch[1:].inputs)
    assert batch.nbytes == 10_099 + 100 * 8
    assert batch[1:].nbytes == 99 + 99 * 8
