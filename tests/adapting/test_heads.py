"""A new head, for a model that leans on a shortcut which a shift then takes away."""

from functools import cache

import numpy as np
import onnx
import onnx.parser
import pytest
import torch
from safetensors.numpy import save
from torch import nn

from benchmarks.common.images import Images
from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.models.zoo import Zoo
from monitor.scoring.adapting.heads.regression import fit_head, logits
from monitor.scoring.adapting.usable import NotAdapted
from monitor.scoring.calibration import calibrate
from monitor.scoring.scorer import Scorers
from tests.adapting.rig import accuracy, adapted, chosen, labelled
from tests.support.blobs import Baselines

COLUMNS = 48
SHAPES = np.random.default_rng(0).normal(size=(6, COLUMNS))
HEADS = {
    "gemm": "y = Gemm<transB = 1>(normed, weight, bias)",
    "matmul": "product = MatMul(normed, turned)  sum = Add(bias, product)  y = Softmax(sum)",
}


def rows(count, shifted=True, mix=(1,) * 6, seed=0):
    """The first columns name the class, until the shift drowns them. The others always tell it."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(mix), count, p=np.divide(mix, sum(mix)))
    inputs = 0.7 * (SHAPES[labels] + rng.normal(size=(count, COLUMNS)))
    inputs[:, :6] = rng.normal(0, 1.5 if shifted else 0.3, (count, 6)) + 2 * np.eye(6)[labels]
    return Images(inputs.astype(np.float32), labels)


def leaning(outputs=6, after=None):
    network = nn.Sequential(nn.BatchNorm1d(COLUMNS), nn.Linear(COLUMNS, outputs))
    weight = torch.eye(6, COLUMNS)
    network[0].running_mean[:6], network[0].running_var[:6] = 1 / 3, 0.65
    network[1].weight.data = weight if outputs == 6 else weight[1:2] - weight[:1]
    network[1].bias.data.zero_()
    return network.append(getattr(nn, after)()) if after else network


def calibrated(entry, mix=(1,) * 6):
    zoo = Zoo(Manifest(models={"day": entry}), DriftSettings(), ComputeSettings())
    scorers, reference = Scorers(zoo, baselines=Baselines()), rows(600, False, mix, seed=1)
    baseline = calibrate(scorers.get("day"), [labelled(reference)], lambda _: ())
    scorers.baselines["day", NO_SEGMENT] = baseline
    return scorers


@cache
def eager():
    return calibrated({"factory": f"{__name__}:leaning"})


def test_clusters_heal_it_without_labels():
    reason, made = adapted(eager(), rows(256).inputs)
    assert (made.method, "256 held-out inputs" in reason) == ("clusters", True)
    zoo, fresh = eager().zoo, rows(1_000, seed=2)
    assert accuracy(zoo.derive("new", "day", made.changes), fresh) > 0.9
    assert accuracy(zoo.load("day"), fresh) < 0.6


@pytest.mark.parametrize("mix", [(1, 0, 0, 0, 0, 0), (1, 1, 0, 0, 0, 0), (8, 4, 1, 1, 0, 0)])
def test_a_few_classes_are_not_spread_over_all(mix):
    try:
        _, gain = chosen(eager(), [Batch(rows(256, mix=mix).inputs)], rows(1_000, mix=mix, seed=2))
    except NotAdapted:
        gain = 0
    assert gain > -0.02


def test_a_few_labels_in_one_record_heal_it_under_any_mix():
    mix = (8, 4, 1, 1, 0, 0)
    window = rows(256, mix=mix)
    batches = [Batch(window.inputs[40:]), labelled(window[:40])]
    verdict, gain = chosen(eager(), batches, rows(1_000, mix=mix, seed=2))
    assert "a head fitted to 40 labels" in str(verdict)
    assert gain > 0.35


def test_labels_that_mean_nothing_are_not_learned_by_heart():
    window = rows(256)
    with pytest.raises(NotAdapted, match="no candidate"):
        chosen(eager(), [Batch(window.inputs, rows(256, seed=5).labels)], window)


@pytest.mark.parametrize("head", HEADS)
def test_an_onnx_graph_gets_a_new_head_too(tmp_path, head):
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        net (float[N, {COLUMNS}] x) => (float[N, 6] y) {{
            normed = BatchNormalization(x, scale, offset, mean, var)  {HEADS[head]}
        }}"""
    )
    names = "scale", "offset", "mean", "var", "steps", "weight", "bias"
    arrays = dict(zip(names, (x.numpy() for x in leaning().state_dict().values()), strict=True))
    for name, values in (arrays | {"turned": arrays["weight"].T}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, path := tmp_path / "day.onnx")
    outputs = "probabilities" if head == "matmul" else "logits"
    scorers = calibrated({"exported": path, "outputs": outputs})
    verdict, gain = chosen(scorers, [Batch(rows(256).inputs)], rows(1_000, seed=2))
    assert (verdict.attempt.method, gain > 0.35) == ("clusters", True)


def test_a_head_that_feeds_a_sigmoid_keeps_its_one_output():
    entry = {"factory": f"{__name__}:leaning", "args": {"outputs": 1, "after": "Sigmoid"}}
    scorers = calibrated(entry | {"outputs": "probabilities"}, (1, 1))
    window, fresh = rows(256, mix=(1, 1)), rows(1_000, mix=(1, 1), seed=2)
    verdict, _ = chosen(scorers, [labelled(window)], fresh)
    assert "a head" in str(verdict)
    assert accuracy(scorers.zoo.derive("new", "day", save(verdict.attempt.changes)), fresh) > 0.97


def test_a_layer_whose_outputs_are_not_the_models_is_no_head():
    scorers = calibrated({"factory": f"{__name__}:leaning", "args": {"after": "Tanh"}})
    verdict, _ = chosen(scorers, [labelled(rows(256))], rows(64))
    assert "a head" not in str(verdict)


def test_an_old_head_is_kept_where_a_few_labels_cannot_better_it():
    clean, fresh = rows(36, shifted=False), rows(1_000, shifted=False, seed=2)
    rng = np.random.default_rng(0)
    for each in (clean, fresh):
        each.inputs[:, 6:] = rng.normal(0, 3, (len(each), COLUMNS - 6))
    old, targets = 3 * np.eye(6, COLUMNS + 1), np.eye(6)[clean.labels]
    alone, blended = (
        np.mean(logits(head, fresh.inputs).argmax(axis=1) == fresh.labels)
        for head in (fit_head(clean.inputs, targets, np.arange(36), o) for o in (None, old))
    )
    assert alone < 0.6 < 0.98 < blended
