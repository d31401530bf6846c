"""Alibi Detect's side of `benchmarks.speed`. It runs in its own environment, without `monitor`.

For each line read it prints the seconds that one batch costs. `forward` is a plain forward pass;
`detect` is the embeddings, plus the batch's share of an MMD test of a window against the reference.
"""

import sys
import time

import numpy as np
import timm
import torch
from alibi_detect.cd import MMDDrift
from alibi_detect.cd.pytorch import preprocess_drift

REFERENCE, WINDOW = 1000, 256


def main() -> None:
    name, batch, clock = sys.argv[1], int(sys.argv[2]), getattr(time, sys.argv[3])
    encoder = timm.create_model(f"hf-hub:timm/{name}", pretrained=True, num_classes=0).eval()
    rng = np.random.default_rng(0)
    images = rng.standard_normal((batch, 3, 224, 224), dtype=np.float32)
    # The test takes the same time whatever the embeddings hold.
    reference = rng.random((REFERENCE, encoder.num_features), dtype=np.float32)
    window = rng.random((WINDOW, encoder.num_features), dtype=np.float32)
    detector = MMDDrift(reference, backend="pytorch", device="cpu")

    @torch.inference_mode()
    def forward() -> float:
        start = clock()
        encoder(torch.from_numpy(images))
        return clock() - start

    def detect() -> float:
        start = clock()
        preprocess_drift(images, encoder, device=torch.device("cpu"), batch_size=batch)
        embedded = clock()
        detector.predict(window)
        return embedded - start + (clock() - embedded) * batch / WINDOW

    for line in sys.stdin:
        print({"forward": forward, "detect": detect}[line.strip()](), flush=True)


if __name__ == "__main__":
    main()
