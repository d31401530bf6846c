"""Exported models in a running stream, beside eager ones."""

import numpy as np
import pytest
import torch
import yaml

from monitor.follower import Follower, from_zoo
from tests.exported import exports
from tests.exported.exports import as_exported, network, normalised
from tests.support.outgoing import activation
from tests.support.site import images

BUDGET = {"name": "shift", "false_alarms": "1/30d", "select_model": True}
PUBLISH = {"type": "file", "path": "swap.json"}


def test_every_signal_is_that_of_the_eager_model(site):
    file, windows = images("night").save(site.folder / "night.npz"), []
    for kind in (None, "unfolded", "program"):
        as_exported(site, day=kind)
        exports.calibrate(site, day="clean")
        windows += site.json("score", file)
    for signal in ("layers", "adjusted_drift", "effect_size", "confidence", "estimated_accuracy"):
        expected, *others = (window[signal] for window in windows)
        assert expected
        assert others == [pytest.approx(expected, rel=1e-3)] * 2, signal


@pytest.mark.parametrize(("day", "night"), [(None, "folded"), ("folded", "program")])
@pytest.mark.slow
def test_a_shift_alarms_and_swaps_between_kinds_and_the_follower_serves_it(site, day, night):
    site.configure(rules=[BUDGET], swap={"mode": "auto", "publish": PUBLISH})
    as_exported(site, day=day, night=night)
    exports.calibrate(site, day="clean", night="night")
    site.feed("clean", 3)
    site.run()
    assert site.json("alerts") == []
    site.feed("night", 3)
    site.run()
    assert [alert["rule"] for alert in site.json("alerts")] == ["shift"]
    (swap,) = site.json("swaps")
    assert (swap["to_model"], swap["state"]) == ("night", "active")
    assert "drift alone" not in swap["reason"]

    load, dark = from_zoo(site.manifest), torch.tensor(normalised("night"))
    initial = load(activation("day"))
    with Follower("cameras", site.folder / "swap.json", load, initial=initial) as follower:
        assert follower.current.version == site.status["model_version"]
        answer = follower.current.module(dark)
    torch.testing.assert_close(answer, network("night")(dark), atol=1e-3, rtol=1e-3)


def test_a_folded_model_waits_for_its_baseline_and_loses_nothing(site):
    as_exported(site, day="folded")
    site.feed("clean", 2)
    assert "drift-monitor calibrate" in site.cli("run", "--until-idle", code=2).err
    exports.calibrate(site, day="clean")
    site.run()
    assert (site.status["samples"], site.status["rejected_records"]) == (128, 0)


def test_a_folded_candidate_without_a_baseline_is_passed_over_with_the_reason(site):
    as_exported(site, night="folded")
    np.save(site.folder / "dark.npy", images("night").inputs)
    (ranked,) = site.json("rank", site.folder / "dark.npy")
    (night,) = (each for each in ranked["models"] if each["name"] == "night")
    assert "needs a baseline" in night["excluded"]


def test_exported_models_form_an_ensemble_but_have_no_dropout(site):
    site.configure(uncertainty={"type": "ensemble", "members": ["day", "night"]})
    (file,) = site.feed("night", 1)
    (expected,) = site.json("score", file)
    as_exported(site, day="unfolded", night="program")
    (window,) = site.json("score", file)
    assert window["epistemic"] == pytest.approx(expected["epistemic"], rel=1e-3)
    site.configure(uncertainty={"type": "mc_dropout"})
    assert "use an ensemble" in site.cli("score", file, code=2).err


@pytest.mark.parametrize("name", ["net.onnx", "net.pt2"])
def test_check_runs_an_exported_model_without_being_told_its_shape(site, name):
    rows = torch.nn.Sequential(torch.nn.Linear(5, 3), torch.nn.BatchNorm1d(3)).eval()
    made = exports.export(rows, torch.ones(2, 5))
    made = exports.to_onnx(made, optimize=False) if name.endswith("onnx") else made
    exports.saved(made, site.manifest.with_name(name))
    site.manifest.write_text(yaml.safe_dump({"models": {"day": {"exported": name}}}))
    assert "1 layers scored on noise" in " ".join(site.cli("check").out.split())
