"""BatchNorm perceptrons on UCI tables, under the faults that columns have."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.random import Generator
from torch import nn

from benchmarks.common.images import CACHE, Images
from benchmarks.tasks.task import Role, Shift, Task

TABLES: dict[Role, tuple[str, ...]] = {
    "choose": ("penbased", "satimage"),
    "report": ("letter", "optdigits", "texture"),
}
Fault = Callable[[np.ndarray, Generator], np.ndarray]
FAULTS: dict[Role, dict[str, Fault]] = {
    "choose": {
        "offset": lambda x, rng: x + 1.5 * rng.standard_normal(x.shape[1]),
        "noise": lambda x, rng: x + rng.standard_normal(x.shape),
        "unrelated": lambda x, rng: rng.permutation(x),
    },
    "report": {
        "gain": lambda x, rng: (x + 2) * rng.uniform(0.3, 2, x.shape[1]) - 2,
        "stuck": lambda x, rng: np.broadcast_to(x[0], x.shape),
        "swapped": lambda x, rng: np.roll(x, 1, axis=1),
        "rounded": lambda x, rng: 3 * np.round(x / 3),
    },
}
SHARES = (0.15, 0.3, 0.6)  # of the columns that have the fault


def perceptron(features: int, classes: int) -> nn.Sequential:
    def layer(inputs: int) -> list[nn.Module]:
        return [nn.Linear(inputs, 64), nn.BatchNorm1d(64), nn.ReLU()]

    return nn.Sequential(*layer(features), *layer(64), nn.Linear(64, classes))


def load(data: Path, name: str) -> Images:
    """Comma-separated rows that end in the class; standardised and shuffled."""
    cells = np.loadtxt(data / "tables" / f"{name}.dat", str, comments="@", delimiter=",")
    inputs = cells[:, :-1].astype(np.float32)
    inputs = (inputs - inputs.mean(axis=0)) / np.maximum(inputs.std(axis=0), 1e-6)
    rows = Images(inputs, np.unique(cells[:, -1], return_inverse=True)[1])
    return rows[np.random.default_rng(0).permutation(len(rows))]


def tasks(data: Path, role: Role) -> Iterator[Task]:
    for name in TABLES[role]:
        rows = load(data, name)
        train, reference, pool = rows[:2_000], rows[2_000:3_000], rows[3_000:]
        args = {"features": rows.inputs.shape[1], "classes": rows.classes}
        weights = CACHE / "tables" / f"{name}.safetensors"
        if not weights.exists():
            weights.parent.mkdir(parents=True, exist_ok=True)
            safetensors.torch.save_file(_trained(train, args).state_dict(), weights)
        entry = {"factory": f"{__name__}:perceptron", "args": args, "weights": str(weights)}
        shifts = {
            f"{kind}-{share}": Shift(pool, partial(_in_some_columns, fault, share))
            for kind, fault in FAULTS[role].items()
            for share in SHARES
        }
        yield Task("table", name, entry, reference, {"clean": Shift(pool), **shifts}, repeats=3)


def _in_some_columns(fault: Fault, share: float, inputs: np.ndarray, rng: Generator) -> np.ndarray:
    columns = rng.permutation(inputs.shape[1])[: round(share * inputs.shape[1])]
    changed = inputs.copy()
    changed[:, columns] = fault(inputs[:, columns], rng)
    return changed


def _trained(train: Images, args: dict[str, int]) -> nn.Module:
    torch.manual_seed(0)
    network, rng = perceptron(**args), np.random.default_rng(0)
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3)
    for _ in range(600):
        batch = train.draw(128, rng)
        logits = network(torch.from_numpy(batch.inputs))
        optimiser.zero_grad()
        nn.functional.cross_entropy(logits, torch.from_numpy(batch.labels)).backward()
        optimiser.step()
    return network.eval()
