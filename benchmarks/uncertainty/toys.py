"""Uncertainty away from the data, and with more of it: a noisy curve and two moons.

python -m benchmarks.uncertainty.toys
"""

from collections.abc import Callable
from functools import partial

import torch
from matplotlib.figure import Figure
from sklearn.datasets import make_moons
from torch import Tensor, nn

from benchmarks.uncertainty.regression import Shuffled
from benchmarks.uncertainty.report import print_table, save
from monitor.uncertainty import (
    GaussianProcessHead,
    HeteroscedasticHead,
    Uncertainty,
    bound_spectral_norm,
    decompose_classes,
    fit_covariance,
    gaussian_nll,
    predict_ensemble,
    predict_mc_dropout,
    train_ensemble,
)
from monitor.uncertainty.gaussian_process import draw_log_probs

SIZES = (64, 2048)
STEPS = 400
WIDTH = 64
DECAY = 0.2  # divided by the number of samples, as a fixed prior would be

Predict = Callable[[Tensor], Uncertainty]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def body(inputs: int, dropout: float = 0.0) -> nn.Sequential:
    blocks = [Residual(nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Dropout(dropout)) for _ in range(2)]
    return nn.Sequential(nn.Linear(inputs, WIDTH), *blocks)


def train(build: Callable[[], nn.Module], x: Tensor, y: Tensor, members: int) -> list[nn.Module]:
    batch = min(len(x), 512)
    return train_ensemble(
        build,
        Shuffled(x, y, batch),
        members=members,
        epochs=STEPS * batch // len(x),
        loss=gaussian_nll if y.is_floating_point() else nn.functional.cross_entropy,
        optimiser=partial(torch.optim.Adam, lr=0.01, weight_decay=DECAY / len(x), fused=True),
        # At a constant rate, the members' last steps would pass for epistemic uncertainty.
        schedule=partial(torch.optim.lr_scheduler.CosineAnnealingLR, T_max=STEPS),
    )


def fit_ensemble(head: Callable[[], nn.Module], x: Tensor, y: Tensor) -> Predict:
    members = train(lambda: nn.Sequential(body(x.shape[1]), head()), x, y, members=5)
    return partial(predict_ensemble, members)


def fit_dropout(head: Callable[[], nn.Module], x: Tensor, y: Tensor) -> Predict:
    (network,) = train(lambda: nn.Sequential(body(x.shape[1], 0.1), head()), x, y, members=1)
    return partial(predict_mc_dropout, network, passes=30)


def fit_sngp(x: Tensor, y: Tensor) -> Predict:
    def build() -> nn.Module:
        head = GaussianProcessHead(WIDTH, 2, 512, length_scale=2.0, amplitude=2.0)
        return nn.Sequential(bound_spectral_norm(body(2), 2.0), head)

    (network,) = train(build, x, y, members=1)
    fit_covariance(network, [x])

    @torch.no_grad()
    def predict(new: Tensor) -> Uncertainty:
        _, mean, variance = network(new)
        return decompose_classes(draw_log_probs(mean, variance).exp())

    return predict


def summary(inside: Uncertainty, away: Uncertainty) -> dict[str, str]:
    return {
        "Epistemic, in the data": f"{inside.epistemic.mean():.6f}",
        "Epistemic, away": f"{away.epistemic.mean():.4f}",
        "Aleatoric, in the data": f"{inside.aleatoric.mean():.3f}",
    }


def noisy_curve(size: int, seed: int) -> tuple[Tensor, Tensor]:
    torch.manual_seed(seed)
    x = 4 * torch.rand(size, 1) - 2
    return x, torch.sin(2 * x) + (0.3 + 0.1 * x) * torch.randn(size, 1)


def moons(size: int, seed: int) -> tuple[Tensor, Tensor]:
    x, y = make_moons(size, noise=0.25, random_state=seed)
    return torch.tensor(x - [0.5, 0.25], dtype=torch.float32), torch.from_numpy(y)


def show_curve() -> None:
    head = partial(HeteroscedasticHead, WIDTH)
    fits = {"Ensemble": partial(fit_ensemble, head), "MC dropout": partial(fit_dropout, head)}
    line = torch.linspace(-5, 5, 300)
    figure, rows = Figure(figsize=(10, 6), layout="constrained"), {}
    panels = iter(figure.subplots(len(fits), len(SIZES), sharex=True, sharey=True).flat)
    for name, fit in fits.items():
        for size in SIZES:
            x, y = noisy_curve(size, seed=0)
            predict, title, axes = fit(x, y), f"{name}, {size} samples", next(panels)
            away = predict(line[line.abs() > 3, None])
            rows[title] = summary(predict(noisy_curve(2000, seed=1)[0]), away)
            found = predict(line[:, None])
            mean = found.mean[:, 0]
            axes.scatter(x, y, s=3, c="grey")
            for part in ("aleatoric", "epistemic"):
                band = 2 * getattr(found, part)[:, 0].sqrt()
                axes.fill_between(line, mean - band, mean + band, alpha=0.4, label=f"{part}, 2σ")
            axes.plot(line, mean, "k", linewidth=1)
            axes.set(title=title, ylim=(-6, 6))
    figure.axes[0].legend()
    print_table("Noisy curve", rows)
    save(figure, "curve")


def show_moons() -> None:
    head = partial(nn.Linear, WIDTH, 2)
    fits = {"SNGP": fit_sngp, "Ensemble": partial(fit_ensemble, head)}
    fits["MC dropout"] = partial(fit_dropout, head)
    side = torch.linspace(-4, 4, 80)
    grid = torch.cartesian_prod(side, side)
    figure, rows = Figure(figsize=(11, 7.5), layout="constrained"), {}
    for (name, fit), panels in zip(fits.items(), figure.subplots(len(fits), 4), strict=True):
        for column, size in enumerate(SIZES):
            x, y = moons(size, seed=0)
            predict, title = fit(x, y), f"{name}, {size} samples"
            away = predict(grid[grid.norm(dim=1) > 3])
            rows[title] = summary(predict(moons(2000, seed=1)[0]), away)
            found = predict(grid)
            for axes, part in zip(panels[column::2], ("epistemic", "aleatoric"), strict=True):
                picture = getattr(found, part).view(len(side), -1).T.sqrt()
                shown = axes.pcolormesh(side, side, picture, vmin=0, vmax=0.7)
                axes.scatter(*x[:300].T, c=y[:300], s=2, cmap="coolwarm")
                axes.set(title=f"{title}\n{part}", xticks=[], yticks=[])
    figure.colorbar(shown, ax=figure.axes, label="square root", shrink=0.6)
    print_table("Two moons", rows)
    save(figure, "moons")


if __name__ == "__main__":
    torch.set_num_threads(1)
    show_curve()
    show_moons()
