"""`drift-monitor adapt`."""

from tests.adapting.rig import DAY, accuracy, fresh, scorers_of, window


def test_it_writes_a_checkpoint_only_if_that_helps(site, tmp_path):
    clean, foggy = (site.put(window(shift).inputs) for shift in ("clean", "fog"))
    output = tmp_path / "out" / "fog.safetensors"
    (kept,) = site.json("adapt", clean, "--output", output)
    assert (kept["outcome"], kept["weights"], output.exists()) == ("kept", None, False)

    (row,) = site.json("adapt", foggy, "--output", output)
    assert (row["outcome"], row["weights"]) == ("adapted", str(output))
    assert list(output.parent.iterdir()) == [output]
    model = scorers_of(DAY | {"weights": output}).zoo.load("day")
    assert model.version == row["version"]
    assert accuracy(model, fresh("fog")) > 0.65
    assert "exists" in site.cli("adapt", foggy, "--output", output, code=2).err
