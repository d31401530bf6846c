"""Many shifts in a row through the daemon, with one model and `swap.adapt`.

python -m benchmarks.endurance [--shifts 50]

Labels are kept out of the records. Accuracy is that of the published checkpoint, on fresh images.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml

from monitor.demo import data
from monitor.demo.training import accuracy
from monitor.follower import from_zoo
from monitor.serving.file import read_swap
from tests.support.site import RULE, Site

WINDOW, WINDOWS = 128, 3
KINDS = {
    "dark": lambda x, s, rng: x * (0.3 - 0.2 * s),
    "haze": lambda x, s, rng: x * (0.6 - 0.35 * s) + 0.3 + 0.2 * s,
    "noise": lambda x, s, rng: x + rng.normal(0, 0.2 + 0.2 * s, x.shape),
    "glare": lambda x, s, rng: x + 0.2 + 0.3 * s,
    "clean": lambda x, s, rng: x,
}


def shifted(images: data.Images, kind: str, severity: float, rng) -> data.Images:
    pixels = KINDS[kind](images.inputs / 255, severity, rng)
    return replace(images, inputs=(255 * pixels.clip(0, 1)).round().astype(np.uint8))


def one_model(folder: Path) -> Site:
    swap = {
        "mode": "auto",
        "cooldown": "0s",
        "max_per_day": 1000,
        "adapt": {"output": "adapted"},
        "publish": {"type": "file", "path": "active.json"},
    }
    site = Site(folder, window={"samples": WINDOW}, rules=[RULE], swap=swap)
    manifest = yaml.safe_load(site.manifest.read_text())
    del manifest["models"]["night"]
    site.manifest.write_text(yaml.safe_dump(manifest))
    site.calibrate(day="clean")
    site.run()
    return site


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shifts", type=int, default=50)
    count, rng = parser.parse_args().shifts, np.random.default_rng(0)
    plan = [(rng.choice(list(KINDS)), rng.random()) for _ in range(count)]
    streamed, unseen = data.held_out()[:700], data.held_out()[700:]
    with tempfile.TemporaryDirectory() as folder:
        site, gains = one_model(Path(folder)), []
        load, published = from_zoo(site.manifest), site.folder / "active.json"
        first = read_swap(published)
        parent = load(first).eval()
        for kind, severity in [*plan, ("clean", 0)]:
            for _ in range(WINDOWS):
                site.put(shifted(streamed.draw(WINDOW, rng), kind, severity, rng).inputs)
            site.run()
            swap = read_swap(published)
            fresh = shifted(unseen, kind, severity, rng)
            before, after = accuracy(parent, fresh), accuracy(load(swap).eval(), fresh)
            gains.append(100 * (after - before))
            print(f"{kind:6}{severity:5.2f} {before:4.0%} {after:4.0%} {swap.model}", flush=True)
        early, late = np.array_split(gains[:-1], 2)
        print(f"Mean gain: {early.mean():.1f} points in the first half, {late.mean():.1f} after")
        print(f"Over 2 points worse than the parent: {sum(gain < -2 for gain in gains)}")
        print(f"Checkpoints kept: {len(list(site.folder.glob('adapted/*')))}")
        print(f"Ends on the original weights: {swap.version == first.version}")


if __name__ == "__main__":
    main()
