import pytest
import torch
from torch import nn

from monitor.uncertainty import bound_spectral_norm


def diagonal(*values):
    layer = nn.Linear(len(values), len(values))
    layer.weight.data = torch.tensor(values).diag()
    return layer


def test_a_large_weight_is_scaled_down_to_the_bound():
    layer = bound_spectral_norm(diagonal(8.0, 2.0), bound=2.0)
    torch.testing.assert_close(layer.weight, torch.tensor([2.0, 0.5]).diag())


def test_a_zero_weight_is_refused_rather_than_trained_into_nan():
    with pytest.raises(ValueError, match="zero weight"):
        bound_spectral_norm(diagonal(0.0, 0.0))


def test_a_small_weight_is_left_alone_and_learns():
    values = (1.5, 0.5)
    layer = bound_spectral_norm(diagonal(*values), bound=2.0)
    assert torch.equal(layer.weight, torch.tensor(values).diag())
    layer(torch.ones(1, 2)).sum().backward()
    assert torch.equal(layer.parametrizations.weight.original.grad, torch.ones(2, 2))


def test_the_bound_holds_while_training_pushes_against_it():
    torch.manual_seed(0)
    model = bound_spectral_norm(nn.Sequential(nn.Conv2d(3, 4, 3), nn.Conv2d(4, 4, 1)), bound=0.9)
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(40):
        optimiser.zero_grad()
        (-model(torch.ones(1, 3, 3, 3)).sum()).backward()
        optimiser.step()
    for layer in model:
        norm = torch.linalg.matrix_norm(layer.weight.flatten(1), ord=2)
        assert norm.item() == pytest.approx(0.9, 0.01)


@torch.no_grad()
def test_inference_rescales_once_until_other_weights_are_loaded():
    layer, other = (bound_spectral_norm(diagonal(*d)).eval() for d in [(4.0, 2.0), (1.0, 8.0)])
    assert layer.weight is layer.weight
    layer.load_state_dict(other.state_dict())
    torch.testing.assert_close(layer.weight, torch.tensor([0.125, 1.0]).diag())


def test_a_transposed_kernel_is_bounded_by_its_output_channels():
    torch.manual_seed(0)
    layer = bound_spectral_norm(nn.ConvTranspose2d(3, 2, 3), bound=0.1)
    norm = torch.linalg.matrix_norm(layer.weight.transpose(0, 1).flatten(1), ord=2)
    assert norm.item() == pytest.approx(0.1, 0.02)
