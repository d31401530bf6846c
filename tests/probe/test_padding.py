"""The probe leaves out the padding that the daemon does, and forwards all of a call's inputs."""

from pathlib import Path

import numpy as np
import pytest
import torch

from monitor.models.factories import build
from monitor.probe import attach
from monitor.probe.reports import watched_part
from monitor.records.probe_record import decode_probed
from tests.models.inputs.rig import assert_same, load, on_canvas, padded, unpadded
from tests.models.rig import noise


def probed(name, call, **options):
    model, records = build(f"tests.models.inputs.nets:{name}", {}, Path()).eval(), []
    with attach(model, lambda record, _: records.append(record), **options) as probe:
        call(model)
    assert probe.dropped == {}
    (record,) = records
    return decode_probed(record)


def compiled(model):
    torch.compiler.reset()
    return torch.compile(model, fullgraph=True, backend="aot_eager")


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("bert", lambda model, ids, mask: model(attention_mask=mask, input_ids=ids)),
        ("bert", lambda model, ids, mask: model(ids + 7 * (1 - mask), mask)),
        ("bert", lambda model, ids, mask: compiled(model)(ids, mask)),
        ("Encoder", lambda model, ids, mask: model(ids, mask == 0)),
        ("Encoder", lambda model, ids, mask: torch.no_grad()(model)(ids, mask == 0)),
        ("TextCnn", lambda model, ids, mask: model(ids)),
    ],
)
def test_padded_tokens_give_the_moments_of_the_sentences_alone(name, call):
    tensors, daemons = map(torch.from_numpy, padded(40)), load(name)
    batch = probed(name, lambda model: call(model, *tensors), input_share=1)
    expected = daemons.measure(unpadded()).tally().moments
    assert_same(batch.probed.tally.moments, expected)
    assert_same(batch.probed.watched, watched_part(daemons.measure(unpadded())))
    assert_same(daemons.measure([batch]).tally().moments, expected)


def test_the_pad_id_may_be_stated():
    ids = torch.from_numpy(padded(40)[0])
    batch = probed("Encoder", lambda model: model(ids), pad_id=0)
    assert set(batch.probed.tally.moments.count) == {int((ids != 0).sum())}


@pytest.mark.parametrize("wrap", [lambda model: model, compiled])
def test_padded_images_are_measured_under_their_mask(wrap):
    images = noise(3, 3, 20, 14)
    inputs = {name: torch.from_numpy(x) for name, x in on_canvas(images, 48).items()}
    seen = probed("Framed", lambda model: wrap(model)(**inputs), layers=["body.1"])
    alone = probed("Framed", lambda model: model(torch.from_numpy(images)), layers=["body.1"])
    assert_same(seen.probed.tally.moments, alone.probed.tally.moments)


def test_every_input_is_forwarded_under_its_name():
    image, price = map(torch.from_numpy, (noise(4, 3, 12, 12), noise(4, 3)))
    batch = probed("Fused", lambda model: model(image, price, shop=torch.arange(4)), input_share=1)
    np.testing.assert_array_equal(batch.named["price"], price)
    assert_same(load("Fused").measure([batch]).tally().moments, batch.probed.tally.moments)
