"""What a derived model is: an ordinary checkpoint, with a baseline that lets alerts go on."""

from functools import cache

import numpy as np
import onnxruntime
import pytest
import torch
from safetensors.torch import load_file, save

from monitor.demo import data, nets
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.models.adapting.checkpoint import write_checkpoint
from monitor.models.adapting.statistics import Norm
from monitor.models.version import version_of
from monitor.scoring.scorer import Scorer, Scorers
from tests.adapting.rig import accuracy, adapted, calibrated_day, fresh, scorers_of, window
from tests.exported import exports
from tests.support.blobs import Baselines


@cache
def healed():
    made = adapted(calibrated_day(), window("fog", 256).inputs).derived
    zoo = calibrated_day().zoo
    kit = Scorers(zoo, baselines=Baselines({("new", NO_SEGMENT): made.baseline}))
    return made, Scorer(zoo.derive("new", "day", made.changes), kit)


def scores(scorer, images):
    return scorer.assess(scorer.tally(scorer.model.measure([Batch(images.inputs)])))


def test_fog_is_healed_and_the_parent_is_left_alone():
    parent = calibrated_day().zoo.load("day")
    made, derived = healed()
    assert accuracy(derived.model, fresh("fog")) > 0.65 > 0.35 > accuracy(parent, fresh("fog"))
    assert version_of(parent.module) == parent.version != made.version == derived.model.version


def test_the_same_shift_looks_normal_and_others_are_noticed():
    made, derived = healed()
    for start in range(0, 384, 128):
        same = scores(derived, fresh("fog")[start : start + 128])
        assert same.drift < 0.02
        assert same.value("p_value") > 0.01
    for images in (fresh("clean"), fresh("fog").shifted("noise")):
        other = scores(derived, images[:128])
        assert other.drift > 0.05
        assert other.value("p_value") < 1e-6
    assert made.baseline.accuracy == calibrated_day().get("day").baseline().accuracy


def test_the_checkpoint_loads_with_the_factory_alone(tmp_path):
    made, _ = healed()
    (path,) = calibrated_day().zoo.write_derived("day", made.changes, tmp_path / "new.safetensors")
    network = nets.build()
    network.load_state_dict(load_file(path))
    assert version_of(network) == made.version


@pytest.mark.parametrize("folded", [False, True])
def test_an_onnx_parent_gives_an_onnx_file(tmp_path, folded):
    path = exports.saved(exports.graph(folded=folded), tmp_path / "day.onnx")
    scorers, reference = scorers_of({"exported": path}), data.reference()[:90]
    if folded:
        assert "calibrate" in adapted(scorers, window("fog").inputs).reason
    known_good = (lambda: [Batch(reference.inputs)]) if folded else None
    made = adapted(scorers, window("fog").inputs, known_good).derived
    (file,) = scorers.zoo.write_derived("day", made.changes, tmp_path / "new.onnx")
    images = fresh("fog")
    inputs = ((images.inputs / 255 - 0.29) / 0.35).astype(np.float32)
    (logits,) = onnxruntime.InferenceSession(file).run(None, {"input": inputs})
    assert (logits.argmax(axis=1) == images.labels).mean() > 0.6
    derived = scorers_of({"exported": file})
    derived.baselines["day", NO_SEGMENT] = made.baseline
    assert derived.zoo.load("day").version == made.version
    assert scores(derived.get("day"), images).drift < 0.02


def test_an_exported_program_gets_a_reason(tmp_path):
    scorers = scorers_of({"exported": exports.saved(exports.program(), tmp_path / "day.pt2")})
    reason, made = adapted(scorers, window("fog").inputs)
    assert made is None
    assert "give its factory and weights" in reason


def test_moving_and_centring_are_exact_even_for_dead_channels():
    layer = Norm("mean", "var", 1e-5, ("scale", "offset"))
    tensors = {
        "mean": np.array([0.5, -1, 0]),
        "var": np.array([2, 1e-40, 1e-6]),
        "scale": np.array([1.5, -0.5, 0]),
        "offset": np.array([0.1, 0.2, 0.3]),
    }

    def output(changes, x):
        mean, var, scale, offset = (torch.tensor((tensors | changes)[key]) for key in layer.names)
        return torch.nn.functional.batch_norm(torch.tensor(x), mean, var, scale, offset)

    x = np.random.default_rng(0).normal(size=(5, 3))
    scale, shift = np.array([0.5, 4, 9]), np.array([1, -2, 0.1])
    moved = layer.moved(tensors, scale, shift)
    np.testing.assert_allclose(output(moved, x), output({}, scale * x + shift))
    centred = layer.centred(tensors, np.array([2, -3, 1.0]), np.array([4, 0.5, 0.01]))
    np.testing.assert_allclose(output(centred, x), output({}, x))


def tied():
    network = torch.nn.Sequential(
        *(torch.nn.Conv2d(1, 1, 3) for _ in range(2)), torch.nn.BatchNorm2d(1)
    )
    network[1].weight = network[0].weight
    return network


def test_a_tied_tensor_is_written_changed_under_each_of_its_names(tmp_path):
    parent = scorers_of({"factory": f"{__name__}:tied"}).get("day").model
    write_checkpoint(parent, save({"1.weight": torch.ones(1, 1, 3, 3)}), tmp_path / "new")
    written = load_file(tmp_path / "new")
    assert (written["0.weight"] == 1).all()
    assert (written["1.weight"] == 1).all()
