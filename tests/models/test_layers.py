import numpy as np
import pytest
from structlog.testing import capture_logs
from torch import nn

from monitor.domain.errors import BadRecord, ModelError
from monitor.domain.records import Batch
from tests.models import plain
from tests.models.rig import layer_scores, load, noise, odd, tally_of


def resnet(**drift):
    return load("torchvision.models:resnet18", drift, input_shape=[3, 32, 32])


def weights_of(model):
    return {layer.name: layer.weight for layer in model.layout.layers}


def assert_moments(model, inputs, axes):
    """`axes` gives each scored layer's channel axis."""
    moments = tally_of(model, inputs).moments
    assert [(each.name, each.anchored) for each in moments.layout.layers] == [
        (name, False) for name in axes
    ]
    seen = plain.layer_inputs(model.module, inputs, lambda module: not any(module.children()))
    values = [np.moveaxis(seen[name][0], axis, 0) for name, axis in axes.items()]
    values = [row.ravel() for layer in values for row in layer]
    np.testing.assert_allclose(moments.mean, [row.mean() for row in values], atol=1e-5)
    np.testing.assert_allclose(moments.var, [row.var() + 1e-5 for row in values], rtol=1e-5)


def test_a_pattern_takes_the_batchnorm_layers_that_it_matches():
    names = list(weights_of(resnet(layers=["layer1.*", "bn1", "features.*"])))
    assert names == ["bn1", "layer1.0.bn1", "layer1.0.bn2", "layer1.1.bn1", "layer1.1.bn2"]


def test_patterns_that_match_nothing_are_an_error_with_examples():
    with pytest.raises(ModelError, match=r"drift\.layers matches none.*bn1, layer1\.0\.bn1"):
        resnet(layers=["stem.*"])


def test_without_batchnorm_other_norms_are_measured_on_their_channel_axis():
    assert_moments(load("other_norms"), noise(4, 3, 6, 6), {"1": 1, "2": 1, "3": -1})


def test_token_ids_pass_as_they_are_and_tokens_are_channels_last():
    ids = np.random.default_rng(0).integers(0, 50, (4, 8), dtype=np.int32)
    model = load("Text")
    assert_moments(model, ids, {"block.norm1": -1, "block.norm2": -1})
    with pytest.raises(BadRecord, match=r"id \d+ is out of range.* 0 to 49"):
        model.measure([Batch(ids + 50)])


def test_named_modules_are_measured_when_nothing_is_normalised():
    model = load("folded", {"layers": ["0", "1", "4"]})
    assert_moments(model, noise(4, 3, 8, 8), {"0": 1, "1": 1, "4": -1})


def test_a_named_block_takes_its_channels_from_its_input():
    model = resnet(layers=["layer2", "bn1"])
    assert model.layout is None
    layout = model.measure([Batch(noise(2, 3, 32, 32))]).layout
    found = [(layer.name, layer.channels, layer.anchored) for layer in layout.layers]
    assert found == [("bn1", 64, True), ("layer2", 64, False)]


def test_instance_norm_statistics_anchor_nothing():
    model = load("torch.nn:InstanceNorm2d", args={"num_features": 3, "track_running_stats": True})
    assert isinstance(model.module, nn.InstanceNorm2d)
    assert not model.layout.anchored


def test_the_longest_matching_pattern_gives_a_layers_weight():
    weights = weights_of(resnet(weights={"layer4.*": 1, "*": 0.25, "bn1": 0}))
    assert (weights["bn1"], weights["layer1.0.bn1"], weights["layer4.1.bn2"]) == (0, 0.25, 1)


def test_a_weight_for_no_layer_is_reported():
    with capture_logs() as logs:
        load(drift={"weights": {"typo": 0.5}})
    assert [entry["pattern"] for entry in logs] == ["typo"]


@pytest.mark.parametrize("kind", ["gradient", "relative_gradient"])
def test_gradient_weights_belong_to_the_model_and_leave_it_as_it_was(kind):
    first, second = (load(drift={"weights": kind}, preprocess={"crop": 12}) for _ in range(2))
    assert weights_of(first) == weights_of(second)
    assert 0 < min(weights_of(first).values()) < max(weights_of(first).values()) == 1
    assert not any(x.requires_grad or x.grad is not None for x in first.module.parameters())
    assert layer_scores(first, noise(2, 3, 12, 12)) == layer_scores(load(), noise(2, 3, 12, 12))


def test_a_layer_without_influence_has_no_gradient_weight():
    model = odd("view", drift={"weights": "gradient"}, input_shape=[3, 8, 8])
    assert weights_of(model) == {"norm": 1, "auxiliary": 0}


def test_gradient_weights_need_a_shape():
    with pytest.raises(ModelError, match="needs input_shape"):
        load(drift={"weights": "gradient"})
