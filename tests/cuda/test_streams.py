"""Whole commands and a running stream with `compute.device: cuda`."""

import pytest

from tests.adapting.rig import DAY, accuracy, fresh, scorers_of, window
from tests.exported import exports
from tests.support.site import images

SIGNALS = "layers", "adjusted_drift", "effect_size", "confidence", "estimated_accuracy"


def test_a_baseline_holds_across_devices(site, gpu):
    file, windows = images("night").save(site.folder / "night.npz"), []
    for calibrating, scoring in (("cpu", "cpu"), ("cpu", gpu), (gpu, gpu), (gpu, "cpu")):
        site.configure(compute={"device": calibrating})
        exports.calibrate(site, day="clean")
        site.configure(compute={"device": scoring})
        windows += site.json("score", file)
    for signal in SIGNALS:
        expected, *others = (each[signal] for each in windows)
        assert expected
        assert others == [pytest.approx(expected, rel=1e-3)] * 3, signal


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_shift_alarms_and_swaps(site, gpu, precision):
    rule = {"name": "shift", "false_alarms": "1/30d", "select_model": True}
    site.configure(rules=[rule], compute={"device": gpu, "precision": precision})
    exports.calibrate(site, day="clean", night="night")
    site.feed("clean", 3)
    site.run()
    assert site.json("alerts") == []
    site.feed("night", 3)
    site.run()
    assert site.decisions() == [("day", "night", "active")]


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_a_model_adapted_there_helps_on_the_processor(site, gpu, tmp_path, precision):
    site.configure(compute={"device": gpu, "precision": precision})
    foggy, output = window("fog").save(tmp_path / "fog.npz"), tmp_path / "fog.safetensors"
    (row,) = site.json("adapt", foggy, "--output", output)
    model = scorers_of(DAY | {"weights": output}).zoo.load("day")
    assert model.version == row["version"]
    assert accuracy(model, fresh("fog")) > 0.65
