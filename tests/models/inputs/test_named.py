"""Several inputs by name, and one channel without its axis."""

import numpy as np
import pytest
import torch

from monitor.domain.errors import BadRecord
from monitor.domain.records import Batch
from tests.models.inputs.rig import assert_same, load
from tests.models.rig import noise

INPUTS = {"shop": np.arange(4), "price": noise(4, 3), "image": noise(4, 3, 12, 12)}


def test_inputs_reach_the_network_by_name_in_any_order():
    model = load("Fused")
    expected = model.module(**{name: torch.from_numpy(x) for name, x in INPUTS.items()})
    seen = model.measure([Batch(INPUTS | {"request_size": noise(4)})])
    np.testing.assert_allclose(seen.log_probs, expected.log_softmax(1), atol=1e-5)
    assert_same(model.measure([Batch(INPUTS)[:1], Batch(INPUTS)[1:]]), seen)


def test_inputs_that_do_not_fit_are_named():
    model = load("Fused")
    with pytest.raises(BadRecord, match="takes image, price, shop, and the record has shop, image"):
        model.measure([Batch({"shop": INPUTS["shop"], "image": INPUTS["image"]})])
    with pytest.raises(BadRecord, match="4 of shop, 3 of price"):
        model.measure([Batch(INPUTS | {"price": noise(3, 3)})])


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("samples", [1, 3])
@pytest.mark.parametrize("sides", [(20,), (8, 9), (5, 6, 7)])
def test_one_channel_needs_no_axis_or_may_have_it_last(sides, samples, stated):
    shape = [1, *sides] if stated else None
    model = load("one_channel", args={"axes": len(sides)}, input_shape=shape)
    x = noise(samples, *sides)
    for form in (x, x[..., None]):
        assert_same(model.measure([Batch(form)]), model.measure([Batch(x[:, None])]), 0)


def test_a_network_that_adds_the_channel_gets_its_inputs_as_they_are():
    model, x = load("AddsChannel"), noise(3, 12, 12)
    expected = model.module(torch.from_numpy(x)).log_softmax(1)
    for samples in (1, 3):
        seen = model.measure([Batch(x[:samples])]).log_probs
        np.testing.assert_allclose(seen, expected[:samples], atol=1e-5)
