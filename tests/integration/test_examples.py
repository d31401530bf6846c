"""The README's and the tutorial's examples, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from monitor.cli.commands.start import STARTER
from tests.support.site import images

ROOT = Path(__file__).parents[2]


def follow(page, heading, folder):
    """Save each YAML block under the name in its first line, and run each shell block."""
    text = (ROOT / page).read_text().partition(heading)[2]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    outputs = []
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if kind == "yaml":
            (folder / block.partition("\n")[0].removeprefix("# ")).write_text(block)
        elif kind == "sh":
            command = ["bash", "-euc", block]
            done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            outputs.append(done.stdout)
    return outputs


def save_photos(folder, inputs):
    folder.mkdir()
    for index, pixels in enumerate(inputs):
        size = (60 + index % 5, 56)
        Image.fromarray(pixels[0]).resize(size).convert("RGB").save(folder / f"{index:03}.JPG")


def test_the_readme_takes_a_checkpoint_to_its_first_score(tmp_path):
    (tmp_path / "nets.py").write_text("from monitor.demo.nets import build")
    torch.save(safetensors.torch.load_file(STARTER / "zoo/day.safetensors"), tmp_path / "model.pt")
    both = np.concatenate([images("clean", 256).inputs, images("night", 256).inputs])
    save_photos(tmp_path / "photos", both)
    (table,) = follow("README.md", "## Score your own checkpoint", tmp_path)
    clean, dark = map(float, re.findall(r"^ +256 +(\S+)", table, re.MULTILINE))
    assert dark > 5 * clean


@pytest.mark.slow
def test_the_tutorial_takes_a_pretrained_model_to_an_alert(tmp_path):
    save_photos(tmp_path / "good", images("clean", 200).inputs)
    save_photos(tmp_path / "today", images("noise", 64).inputs)
    *_, calibrated, ran = follow("docs/getting-started.md", "## Describe the model", tmp_path)
    assert "p-value" in calibrated
    assert re.search(r"shift +firing", ran)
