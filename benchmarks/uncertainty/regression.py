"""MC dropout against an ensemble on scikit-learn's diabetes data (Efron et al., 2004).

python -m benchmarks.uncertainty.regression
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.stats import sem
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from torch import Tensor, nn

from benchmarks.uncertainty.report import print_table
from monitor.uncertainty import (
    HeteroscedasticHead,
    HomoscedasticHead,
    gaussian_nll,
    predict_ensemble,
    predict_mc_dropout,
    train_ensemble,
)

FOLDS = 10
HIDDEN = 50
EPOCHS = 40
BATCH = 100


@dataclass(frozen=True)
class Shuffled:
    """Batches in a new order at each iteration: a `DataLoader` without its cost per sample."""

    inputs: Tensor
    targets: Tensor
    size: int

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        for rows in torch.randperm(len(self.inputs)).split(self.size):
            yield self.inputs[rows], self.targets[rows]


def predictions(x: Tensor, y: Tensor, new: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    """Each method's mean and variance at `new`."""

    def network(head: type[nn.Module], dropout: float = 0.0) -> nn.Module:
        hidden = [nn.Linear(x.shape[1], HIDDEN), nn.ReLU(), nn.Dropout(dropout)]
        return nn.Sequential(*hidden, head(HIDDEN))

    train = partial(
        train_ensemble,
        batches=Shuffled(x, y, BATCH),
        epochs=EPOCHS,
        loss=gaussian_nll,
        optimiser=partial(torch.optim.Adam, lr=0.01, weight_decay=0.01),
    )
    (thinned,) = train(partial(network, HomoscedasticHead, 0.1), members=1)
    members = train(partial(network, HeteroscedasticHead))
    hardened = train(partial(network, HeteroscedasticHead), epsilon=0.01 * (x.amax(0) - x.amin(0)))
    pooled = {
        "MC dropout, 100 passes": predict_mc_dropout(thinned, new, passes=100),
        "One heteroscedastic network": predict_ensemble(members[:1], new),
        "Ensemble of 5": predict_ensemble(members, new),
        "Ensemble of 5, adversarial": predict_ensemble(hardened, new),
    }
    found = {name: (each.mean, each.variance) for name, each in pooled.items()}
    line = LinearRegression().fit(x.numpy(), y.numpy())
    noise = (y - torch.from_numpy(line.predict(x.numpy()))).square().mean()
    return found | {"Least squares": (torch.from_numpy(line.predict(new.numpy())), noise)}


def main() -> None:
    torch.set_num_threads(1)
    x, y = (torch.tensor(each, dtype=torch.float32) for each in load_diabetes(return_X_y=True))
    scores: dict[str, list[tuple[float, float]]] = {}
    for train, test in KFold(FOLDS, shuffle=True, random_state=0).split(x):
        scale = y[train].std().item()
        inputs = (x - x[train].mean(0)) / x[train].std(0)
        targets = (y[:, None] - y[train].mean()) / scale
        for name, found in predictions(inputs[train], targets[train], inputs[test]).items():
            rmse = (found[0] - targets[test]).square().mean().sqrt().item() * scale
            nll = gaussian_nll(found, targets[test]).item() + math.log(scale)
            scores.setdefault(name, []).append((rmse, nll))
    rows = {}
    for name, folds in scores.items():
        mean, error = np.mean(folds, axis=0), sem(folds)
        rows[name] = {
            "RMSE": f"{mean[0]:.1f} ± {error[0]:.1f}",
            "NLL": f"{mean[1]:.3f} ± {error[1]:.3f}",
        }
    print_table("Method", rows)


if __name__ == "__main__":
    main()
