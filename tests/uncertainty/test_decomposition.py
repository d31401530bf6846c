import numpy as np
import pytest
import torch
from scipy import stats
from torch.distributions import Categorical, MixtureSameFamily, Normal, kl_divergence

from monitor.uncertainty import decompose_classes, decompose_regression


def test_classes_worked_by_hand():
    probs = [[0.9, 0.1], [0.5, 0.5]]
    split = decompose_classes(torch.tensor(probs)[:, None])
    assert split.mean[0].tolist() == pytest.approx([0.7, 0.3])
    assert split.epistemic.item() == pytest.approx(2 * 0.2**2)
    assert split.aleatoric.item() == pytest.approx(0.09 + 0.25)
    assert split.variance.item() == pytest.approx(2 * 0.7 * 0.3)
    divergences = [stats.entropy(member, [0.7, 0.3]) for member in probs]
    assert split.disagreement.item() == pytest.approx(np.mean(divergences), 1e-5)


def test_each_pixel_is_split_as_a_sample_would_be():
    probs = torch.randn(3, 2, 4, 5, 6, generator=torch.Generator().manual_seed(0)).softmax(2)
    pairs = zip(decompose_classes(probs), decompose_classes(probs[..., 1, 2]), strict=True)
    for whole, pixel in pairs:
        torch.testing.assert_close(whole[..., 1, 2], pixel)


def test_regression_has_the_moments_of_the_mixture():
    means, variances = torch.tensor([0.0, 1.0, 5.0]), torch.tensor([1.0, 0.5, 3.0])
    members = Normal(means, variances.sqrt())
    mixture = MixtureSameFamily(Categorical(torch.ones(3)), members)
    split = decompose_regression(means, variances)
    torch.testing.assert_close((split.mean, split.variance), (mixture.mean, mixture.variance))
    assert split.aleatoric.item() == pytest.approx(1.5)
    pooled = Normal(mixture.mean, mixture.stddev)
    torch.testing.assert_close(split.disagreement, kl_divergence(members, pooled).mean())
