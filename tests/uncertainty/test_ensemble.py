import pytest
import torch
from sklearn.metrics import brier_score_loss
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, TensorDataset

from monitor.uncertainty import adversarial_loss, brier_loss, predict_ensemble, train_ensemble

INPUTS = torch.randn(64, 2, generator=torch.Generator().manual_seed(0))
LABELS = (INPUTS[:, 0] > 0).long()


def build():
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))


def test_brier_loss_agrees_with_scikit_learn():
    expected = brier_score_loss(LABELS, INPUTS.softmax(1)[:, 1])
    assert brier_loss(INPUTS, LABELS).item() == pytest.approx(expected)


def test_adversarial_loss_worked_by_hand():
    model = nn.Linear(2, 1, bias=False)
    model.weight.data = torch.tensor([[2.0, -1.0]])
    loss = adversarial_loss(model, torch.ones(1, 2), torch.zeros(1, 1), mse_loss, epsilon=0.1)
    loss.backward()
    # The example is (1.1, 0.9), where the output is 1.3.
    assert loss.item() == pytest.approx(1 + 1.3**2)
    assert model.weight.grad[0].tolist() == pytest.approx([2 + 2.6 * 1.1, 2 + 2.6 * 0.9])


@pytest.mark.parametrize("options", [{}, {"loss": brier_loss}, {"epsilon": 0.05}])
def test_members_learn_and_differ(options):
    members = train_ensemble(
        build,
        [(INPUTS, LABELS)],
        members=2,
        epochs=40,
        optimiser=lambda parameters: torch.optim.Adam(parameters, 0.05),
        **options,
    )
    pooled = predict_ensemble(members, INPUTS)
    assert (pooled.mean.argmax(1) == LABELS).float().mean() > 0.9
    assert pooled.epistemic.max() > 0
    assert not any(member.training for member in members)


def test_training_is_seeded_and_leaves_the_callers_generator_alone():
    before = torch.get_rng_state()
    loader = DataLoader(TensorDataset(INPUTS, LABELS), batch_size=32, shuffle=True)
    first, second = (train_ensemble(build, loader, members=1)[0] for _ in range(2))
    assert torch.equal(first(INPUTS), second(INPUTS))
    assert torch.equal(torch.get_rng_state(), before)


def test_a_generator_would_train_only_the_first_member():
    with pytest.raises(ValueError, match="spent after one epoch"):
        train_ensemble(build, iter([(INPUTS, LABELS)]))


def test_the_schedule_advances_with_every_batch():
    steps = []

    def schedule(optimiser):
        return torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: steps.append(step) or 1)

    train_ensemble(build, [(INPUTS, LABELS)] * 2, members=2, epochs=2, schedule=schedule)
    assert steps == [0, 1, 2, 3, 4] * 2


def test_a_member_in_training_mode_is_refused_with_its_statistics_untouched():
    training = build()
    with pytest.raises(ValueError, match=r"model.eval\(\)"):
        predict_ensemble([build().eval(), training], INPUTS)
    assert not training[1].running_mean.any()
