"""Scores windows with Alibi Detect. It pins an older NumPy, so it runs in its own environment.

python alibi_peer.py WINDOWS.npz SCORES.npz
"""

import sys

import numpy as np
import torch

# Alibi Detect 0.13 decorates one function with TorchScript, which newer torch no longer has.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda function: function

from alibi_detect.cd import KSDrift, MMDDrift


def mmd(reference: np.ndarray, embeddings: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """`MMDDrift`'s statistic, with the reference's own kernel matrix computed only once."""
    detector = MMDDrift(reference, backend="pytorch", n_permutations=1)
    kernel, known = detector._detector.kernel, torch.from_numpy(reference)

    def within(rows: torch.Tensor) -> float:
        return float((kernel(rows, rows).sum() - len(rows)) / (len(rows) * (len(rows) - 1)))

    rows, constant = torch.from_numpy(embeddings), within(known)
    across = torch.cat([kernel(part, known).mean(1) for part in rows.split(1024)]).numpy()
    scores = np.array([constant + within(rows[each]) - 2 * across[each].mean() for each in windows])
    np.testing.assert_allclose(scores[-1], detector.score(embeddings[windows[-1]])[1], atol=1e-4)
    return scores


def ks(reference: np.ndarray, softmax: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The largest distance over classes, which decides `KSDrift`'s Bonferroni test."""
    detector = KSDrift(reference)
    return np.array([detector.score(softmax[each])[1].max() for each in windows])


if __name__ == "__main__":
    with np.load(sys.argv[1]) as given:
        embeddings, softmax, reference = given["embeddings"], given["softmax"], given["reference"]
        np.savez(
            sys.argv[2],
            mmd=mmd(embeddings[reference], embeddings, given["windows"]),
            ks=ks(softmax[reference], softmax, given["windows"]),
        )
