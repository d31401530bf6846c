"""Deep ensembles (Lakshminarayanan et al., 2017)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from monitor.uncertainty.decomposition import Uncertainty, decompose_classes, decompose_regression

Loss = Callable[[Any, Tensor], Tensor]
Optimise = Callable[[Iterable[nn.Parameter]], Optimizer]


def brier_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The Brier score, averaged over classes: a proper scoring rule, like cross-entropy.

    >>> brier_loss(torch.zeros(1, 2), torch.tensor([0])).item()
    0.25
    """
    truth = functional.one_hot(labels, logits.shape[1]).movedim(-1, 1)
    return (logits.softmax(1) - truth).square().mean()


def adversarial_loss(
    model: nn.Module, inputs: Tensor, targets: Tensor, loss: Loss, epsilon: float | Tensor
) -> Tensor:
    """The loss on `inputs` plus the loss on their FGSM examples, `x + ε·sign(∇ₓ loss)`.

    The paper takes `epsilon` as 1% of each input dimension's range.
    """
    inputs = inputs.detach().requires_grad_()
    clean = loss(model(inputs), targets)
    (gradient,) = torch.autograd.grad(clean, inputs, retain_graph=True)
    return clean + loss(model(inputs.detach() + epsilon * gradient.sign()), targets)


def train_ensemble(
    build: Callable[[], nn.Module],
    batches: Iterable[Sequence[Tensor]],
    *,
    members: int = 5,
    epochs: int = 1,
    loss: Loss = functional.cross_entropy,
    epsilon: float | Tensor | None = None,
    optimiser: Optimise = torch.optim.Adam,
    schedule: Callable[[Optimizer], LRScheduler] | None = None,
    seed: int = 0,
) -> list[nn.Module]:
    """Train `members` networks, each from its own random start and on all the data.

    `batches` gives `(inputs, targets)` anew in every epoch, as a `DataLoader` does. `loss` should
    be a proper scoring rule: cross-entropy, `brier_loss` or `gaussian_nll`. With `epsilon`, each
    step also trains on adversarial examples. `schedule` advances after every batch. The members
    come back in eval mode.
    """
    if isinstance(batches, Iterator):
        raise ValueError("batches is an iterator, spent after one epoch; pass a DataLoader or list")
    trained = []
    for member in range(members):
        with torch.random.fork_rng():
            torch.manual_seed(seed + member)
            model = build().train()
            stepper = optimiser(model.parameters())
            scheduler = schedule(stepper) if schedule else None
            for inputs, targets in (batch for _ in range(epochs) for batch in batches):
                stepper.zero_grad()
                if epsilon is None:
                    loss(model(inputs), targets).backward()
                else:
                    adversarial_loss(model, inputs, targets, loss, epsilon).backward()
                stepper.step()
                if scheduler:
                    scheduler.step()
        trained.append(model.eval())
    return trained


@torch.no_grad()
def predict_ensemble(members: Iterable[nn.Module], inputs: Tensor) -> Uncertainty:
    """Pool the predictions of members that are in eval mode."""
    outputs = []
    for member in members:
        require_eval_mode(member)
        outputs.append(member(inputs))
    return pool_outputs(outputs)


def require_eval_mode(model: nn.Module) -> None:
    """Refuse a model whose running statistics, which drift is measured from, a pass would move."""
    if model.training:
        raise ValueError("call model.eval() first, or the passes would change BatchNorm")


def pool_outputs(outputs: Sequence[Any]) -> Uncertainty:
    """Pool several networks' or passes' logits, or their `(mean, variance)` pairs."""
    outputs = [getattr(output, "logits", output) for output in outputs]
    if not isinstance(outputs[0], Tensor):
        means, variances = zip(*outputs, strict=True)
        return decompose_regression(torch.stack(means), torch.stack(variances))
    if outputs[0].ndim < 2 or outputs[0].shape[1] < 2:
        raise ValueError("expected the logits of two or more classes, or a mean and a variance")
    return decompose_classes(torch.stack(list(outputs)).softmax(2))
