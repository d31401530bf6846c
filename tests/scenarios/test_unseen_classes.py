"""Models that know the digits 0 to 4 meet 5 to 9, from the files to the alert."""

import runpy
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
import yaml
from sklearn.datasets import load_digits

from monitor.domain.errors import ConfigError
from monitor.uncertainty import fit_covariance, train_ensemble

NETS = """
from torch import nn
from monitor.uncertainty import GaussianProcessHead, bound_spectral_norm

def build(sngp):
    body = nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten())
    if sngp:
        head = GaussianProcessHead(288, 5, 256, length_scale=6.0)
        return nn.Sequential(bound_spectral_norm(body, 2.0), head)
    return nn.Sequential(body, nn.Linear(288, 5))
"""
WINDOW = 100


def digits():
    images, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(labels))
    images, labels = (images[order] / 16).astype(np.float32).reshape(-1, 1, 8, 8), labels[order]
    return images[labels < 5], labels[labels < 5], images[labels >= 5]


def train_zoo(folder, inputs, labels, sngp):
    (folder / "digit_nets.py").write_text(NETS)
    members = train_ensemble(
        partial(runpy.run_path(str(folder / "digit_nets.py"))["build"], sngp),
        list(zip(inputs.split(50), labels.split(50), strict=True)),
        members=1 if sngp else 3,
        epochs=8,
        optimiser=partial(torch.optim.Adam, lr=0.02),
    )
    models = {}
    for name, member in zip("abc", members, strict=False):
        if sngp:
            fit_covariance(member, [inputs])
        safetensors.torch.save_file(member.state_dict(), folder / f"{name}.safetensors")
        weights = f"{name}.safetensors"
        models[name] = {"factory": "digit_nets:build", "args": {"sngp": sngp}, "weights": weights}
    (folder / "zoo.yaml").write_text(yaml.safe_dump({"models": models}))


@pytest.mark.parametrize(
    ("uncertainty", "limit"),
    [({"type": "ensemble", "members": ["a", "b", "c"]}, 0.015), ({"type": "sngp"}, 0.045)],
    ids=["ensemble", "sngp"],
)
def test_a_rule_on_epistemic_uncertainty_fires_when_unseen_classes_arrive(site, uncertainty, limit):
    seen, labels, unseen = digits()
    train = torch.from_numpy(seen[:500]), torch.from_numpy(labels[:500])
    train_zoo(site.manifest.parent, *train, sngp=uncertainty["type"] == "sngp")
    rule = {"name": "unfamiliar", "signal": "epistemic", "above": limit, "for_windows": 2}
    site.configure(model="a", window={"samples": WINDOW}, uncertainty=uncertainty, rules=[rule])

    site.put(seen[500:900])
    site.run()
    assert site.json("alerts") == []

    site.put(unseen[:200])
    assert site.start("--until-idle", ready=False).wait() == 0
    (alert,) = site.json("alerts")
    assert (alert["rule"], alert["state"]) == ("unfamiliar", "firing")
    windows = site.json("history")
    assert [window["epistemic"] > limit for window in windows] == [False] * 4 + [True] * 2
    assert windows[-1]["confidence"] < windows[0]["confidence"]
    assert windows[-1]["entropy"] > windows[0]["entropy"]


def test_mc_dropout_on_a_model_without_dropout_is_a_config_error(site):
    seen, labels, _ = digits()
    train = torch.from_numpy(seen[:50]), torch.from_numpy(labels[:50])
    train_zoo(site.manifest.parent, *train, sngp=False)
    site.configure(model="a", uncertainty={"type": "mc_dropout"})
    with pytest.raises(ConfigError, match="model a has no active dropout"):
        site.run()
