import textwrap

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml
from pydantic import TypeAdapter, ValidationError
from structlog.testing import capture_logs

from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.config.stream.uncertainty import UncertaintySettings
from monitor.domain.errors import ConfigError, ModelError
from monitor.domain.records import Batch
from monitor.models.estimators import open_estimator
from monitor.models.zoo import Zoo
from monitor.uncertainty import fit_covariance, predict_ensemble, predict_mc_dropout

NETS = """
    import torch
    from torch import nn
    from monitor.uncertainty import GaussianProcessHead, HeteroscedasticHead, bound_spectral_norm

    class Skip(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    class OnlyInTraining(nn.Dropout):
        def forward(self, x):
            return super().forward(x) if self.training else x

    def build(kind="classifier", seed=0, p=0.3, classes=3, channels=3):
        torch.manual_seed(seed)
        stem = [nn.Conv2d(channels, 8, 3), nn.BatchNorm2d(8), nn.ReLU()]
        pooled = [*stem, nn.AdaptiveMaxPool2d(1), nn.Flatten()]
        if kind == "sngp":
            body = bound_spectral_norm(nn.Sequential(*pooled), 0.5)
            return nn.Sequential(body, GaussianProcessHead(8, classes, 32))
        layers = {
            "classifier": [*pooled, nn.Dropout(p, inplace=True), nn.Linear(8, classes)],
            "residual": [*pooled, Skip(nn.Dropout(p), nn.Linear(8, 8)), nn.Linear(8, classes)],
            "guarded": [*pooled, OnlyInTraining(p), nn.Linear(8, classes)],
            "gaussian": [*pooled, nn.Dropout(p), HeteroscedasticHead(8)],
            "segmenter": [nn.Dropout2d(p), *stem, nn.Conv2d(8, classes, 1)],
            "tokens": [*stem, nn.Dropout(p), nn.Flatten(2)],
        }
        return nn.Sequential(*layers[kind])
"""
INPUTS = np.random.default_rng(0).normal(size=(40, 3, 6, 6)).astype(np.float32)
SIGNALS = ("epistemic", "aleatoric", "disagreement")
DROPOUT = {"type": "mc_dropout", "passes": 4}
PAIR = {"type": "ensemble", "members": ["day", "night"]}


@pytest.fixture
def zoo_of(tmp_path):
    def make(**models):
        (tmp_path / "uncertain_nets.py").write_text(textwrap.dedent(NETS))
        entries = {name: entry(**args) for name, args in models.items()}
        (tmp_path / "zoo.yaml").write_text(yaml.safe_dump({"models": entries}))
        return Zoo(load_manifest(tmp_path / "zoo.yaml"), DriftSettings(), ComputeSettings())

    def entry(weights=None, outputs="logits", **args):
        outputs = "mean_variance" if args.get("kind") == "gaussian" else outputs
        factory = "uncertain_nets:build"
        return {"factory": factory, "args": args, "outputs": outputs, "weights": weights}

    return make


def settings_of(written):
    return TypeAdapter(UncertaintySettings).validate_python(written)


def estimator_of(zoo, written):
    model = zoo.load("day")
    estimator = open_estimator(settings_of(written), zoo, model)

    def estimate(*arrays):
        batches = [Batch(array) for array in arrays]
        return estimator.estimate(batches, model.measure(batches))

    return estimate


def assert_matches(values, expected):
    for name in SIGNALS:
        averaged = getattr(expected, name).reshape(len(INPUTS), -1).mean(1)
        np.testing.assert_allclose(values[name], averaged, rtol=1e-3, atol=1e-6)
    assert values["epistemic"].min() > 0


@pytest.mark.parametrize("kind", ["classifier", "residual", "gaussian", "segmenter"])
def test_mc_dropout_is_the_same_however_samples_are_grouped(zoo_of, kind):
    zoo = zoo_of(day={"kind": kind})
    expected = predict_mc_dropout(zoo.load("day").module, torch.from_numpy(INPUTS), passes=4)
    estimate = estimator_of(zoo, DROPOUT)
    estimate(INPUTS[:1])
    assert_matches(estimate(INPUTS), expected)
    assert_matches(estimate(INPUTS[:7], tuple(INPUTS[7:])), expected)


def test_dropout_in_the_head_runs_the_layers_before_it_once(zoo_of):
    zoo = zoo_of(day={})
    estimate, seen = estimator_of(zoo, DROPOUT), []
    estimate(INPUTS)
    zoo.load("day").module[0].register_forward_pre_hook(lambda _, args: seen.append(len(args[0])))
    estimate(INPUTS)
    assert seen == [40, 40]  # measured, then estimated


def test_mc_dropout_leaves_drift_alone(zoo_of):
    zoo = zoo_of(day={"kind": "segmenter"})
    before = zoo.load("day").measure([Batch(INPUTS)])
    estimator_of(zoo, DROPOUT)(INPUTS)
    after = zoo.load("day").measure([Batch(INPUTS)])
    np.testing.assert_array_equal([after.mean, after.var], [before.mean, before.var])


def test_a_plain_regression_has_only_epistemic_uncertainty(zoo_of):
    zoo = zoo_of(day={"classes": 1})
    expected = predict_mc_dropout(zoo.load("day").module, torch.from_numpy(INPUTS), 4, precision=1)
    values = estimator_of(zoo, DROPOUT)(INPUTS)
    np.testing.assert_allclose(values["epistemic"], expected.epistemic[:, 0], rtol=1e-3)
    assert np.isnan(values["aleatoric"]).all()


def test_images_of_mixed_sizes_keep_their_order(zoo_of):
    estimate = estimator_of(zoo_of(day={"kind": "segmenter"}), DROPOUT)
    images = (INPUTS[0], INPUTS[1, :, :4], INPUTS[2])
    singly = [estimate(image[None])["epistemic"][0] for image in images]
    assert estimate(images)["epistemic"] == pytest.approx(singly, 1e-3)


def test_the_share_is_chosen_by_content(zoo_of):
    zoo = zoo_of(day={})
    many = np.random.default_rng(1).normal(size=(1000, 3, 6, 6)).astype(np.float32)
    whole = estimator_of(zoo, DROPOUT)(many)["epistemic"]
    part = estimator_of(zoo, DROPOUT | {"share": 0.2})(many)["epistemic"]
    sampled = ~np.isnan(part)
    assert sampled.mean() == pytest.approx(0.2, abs=0.04)
    np.testing.assert_allclose(part[sampled], whole[sampled], rtol=1e-3)
    backwards = estimator_of(zoo, DROPOUT | {"share": 0.2})(*np.split(many[::-1], 10))
    np.testing.assert_allclose(backwards["epistemic"][::-1], part, rtol=1e-3)


@pytest.mark.parametrize("kind", ["classifier", "gaussian", "segmenter"])
def test_an_ensemble_pools_its_members(zoo_of, kind):
    zoo = zoo_of(day={"kind": kind}, night={"kind": kind, "seed": 1})
    members = [zoo.load(name).module for name in zoo.entries]
    expected = predict_ensemble(members, torch.from_numpy(INPUTS))
    assert_matches(estimator_of(zoo, PAIR)(INPUTS), expected)


def test_a_member_that_refuses_a_record_does_not_get_it_rejected(zoo_of):
    estimate = estimator_of(zoo_of(day={}, night={"channels": 5}), PAIR)
    with capture_logs() as logs:
        assert np.isnan(estimate(INPUTS)["epistemic"]).all()
    assert "night refuses" in logs[0]["cause"]


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_sngp_survives_the_manifest_with_its_covariance(zoo_of, tmp_path, save):
    inputs = torch.from_numpy(INPUTS)
    trained = zoo_of(day={"kind": "sngp", "seed": 5}).load("day").module
    prior = trained(inputs).logit_variance
    fit_covariance(trained, inputs.split(16))
    save({key: x.contiguous() for key, x in trained.state_dict().items()}, tmp_path / "sngp.bin")

    zoo = zoo_of(day={"kind": "sngp", "weights": "sngp.bin"})
    loaded = zoo.load("day").module(inputs)
    torch.testing.assert_close(loaded, trained(inputs))
    assert (loaded.logit_variance < prior / 2).all()
    estimate = estimator_of(zoo, {"type": "sngp"})
    assert estimate(INPUTS * 30)["epistemic"].mean() > 2 * estimate(INPUTS)["epistemic"].mean()


@pytest.mark.parametrize(
    ("written", "models", "message"),
    [
        (DROPOUT, {"day": {"p": 0.0}}, "model day has no active dropout"),
        (DROPOUT, {"day": {"kind": "sngp"}}, "model day has no active dropout"),
        (DROPOUT, {"day": {"outputs": "none"}}, "model day has `outputs: none`"),
        ({"type": "sngp"}, {"day": {}}, "model day is not an SNGP model"),
        ({"type": "sngp"}, {"day": {"kind": "sngp"}}, "call monitor.uncertainty.fit_covariance"),
        (PAIR, {"day": {}}, "the zoo has no night; it has day"),
        (PAIR, {"day": {}, "night": {}}, "the same weights"),
    ],
)
def test_an_estimator_that_cannot_work_does_not_open(zoo_of, written, models, message):
    with pytest.raises(ConfigError, match=message):
        estimator_of(zoo_of(**models), written)


@pytest.mark.parametrize(
    ("written", "models", "message"),
    [
        (DROPOUT, {"day": {"kind": "guarded"}}, "model day has no active dropout"),
        (DROPOUT, {"day": {"kind": "tokens"}}, "model day returns no logits"),
        (PAIR, {"day": {}, "night": {"classes": 4}}, "day predicts 3 classes, but night 4 classes"),
    ],
)
def test_what_only_a_pass_reveals_is_an_error_not_a_zero(zoo_of, written, models, message):
    estimate = estimator_of(zoo_of(**models), written)
    with pytest.raises((ConfigError, ModelError), match=message):
        estimate(INPUTS)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (DROPOUT | {"passes": 1}, "greater than or equal to 2"),
        (DROPOUT | {"share": 0}, "greater than 0"),
        (PAIR | {"members": ["day"]}, "name from 2 to 16 zoo models"),
        (PAIR | {"members": ["day", "day"]}, "day is named twice"),
    ],
)
def test_settings_that_could_only_give_zero_are_refused(written, message):
    with pytest.raises(ValidationError, match=message):
        settings_of(written)
