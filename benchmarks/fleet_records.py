"""Write a reference and probe records for `benchmarks.fleet`, run on the other checkout's code.

python -P fleet_records.py MODEL FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch

from monitor.demo import data
from monitor.probe import attach

SIDE = 64  # a window costs the same at any image size, and making the records does not
SAMPLES = 64
SHIFTS = 12 * ["clean"] + ["night", "fog", "noise", "negative"]


def tensor(images):
    pixels = torch.from_numpy(images.inputs).expand(-1, 3, -1, -1) / 255
    return torch.nn.functional.interpolate((pixels - 0.45) / 0.225, SIDE, mode="bilinear")


def main(name, folder):
    np.save(folder / "reference.npy", tensor(data.reference()).numpy())
    network, records = timm.create_model(name, pretrained=True).eval(), []
    with attach(network, lambda record, _: records.append(record)) as probe, torch.no_grad():
        for index, shift in enumerate(SHIFTS):
            network(tensor(data.held_out()[index * SAMPLES :][:SAMPLES].shifted(shift)))
            probe.flush()
    for index, (shift, record) in enumerate(zip(SHIFTS, records, strict=True)):
        (folder / f"{'clean' if shift == 'clean' else 'shifted'}-{index:02}").write_bytes(record)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
