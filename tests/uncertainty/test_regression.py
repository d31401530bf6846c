import pytest
import torch
from scipy import stats

from monitor.uncertainty import (
    HeteroscedasticHead,
    HomoscedasticHead,
    gaussian_nll,
    train_ensemble,
)


def test_the_loss_is_the_normal_density():
    mean, variance = torch.tensor([[0.0], [2.0]]), torch.tensor([[4.0], [0.25]])
    expected = -stats.norm.logpdf([1, 3], [0, 2], [2, 0.5]).mean()
    assert gaussian_nll((mean, variance), torch.tensor([1.0, 3.0])).item() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("head", "variances"),
    [(HeteroscedasticHead, [0.25, 4.0]), (HomoscedasticHead, [2.125, 2.125])],
)
def test_heads_learn_the_noise(head, variances):
    inputs = torch.tensor([[-1.0], [-1.0], [1.0], [1.0]])
    targets = torch.tensor([-0.5, 0.5, 1.0, 5.0])
    (model,) = train_ensemble(
        lambda: head(1),
        [(inputs, targets)],
        members=1,
        epochs=600,
        loss=gaussian_nll,
        optimiser=lambda parameters: torch.optim.Adam(parameters, 0.05),
    )
    prediction = model(inputs[1:3])
    assert prediction.mean.flatten().tolist() == pytest.approx([0, 3], abs=0.02)
    assert prediction.variance.flatten().tolist() == pytest.approx(variances, 0.02)
