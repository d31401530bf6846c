import numpy as np
import pytest
import torch
from scipy import special, stats
from sklearn.metrics.pairwise import rbf_kernel
from torch import nn

from monitor.uncertainty import GaussianProcessHead, fit_covariance


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_random_features_approximate_the_rbf_kernel():
    head = GaussianProcessHead(3, 2, random_features=2048, length_scale=2.0, amplitude=3.0)
    points = torch.randn(8, 3)
    phi = head.random_features(points)
    np.testing.assert_allclose(phi @ phi.T / 9, rbf_kernel(points, gamma=1 / 8), atol=0.07)


@pytest.mark.parametrize("per_class", [False, True])
def test_variance_is_that_of_the_laplace_posterior(per_class):
    head = GaussianProcessHead(2, 3, random_features=16, per_class=per_class)
    nn.init.normal_(head.beta.weight)
    train, test = torch.randn(50, 2), torch.randn(5, 2)
    fit_covariance(head, train.split(16))
    phi, new = head.random_features(train).numpy(), head.random_features(test).numpy()
    probs = special.softmax(phi @ head.beta.weight.detach().numpy().T, axis=1)
    for k in range(3):
        # The same posterior in kernel form, where each label has noise 1 / p(1 − p).
        p = probs[:, k] if per_class else probs.max(1)
        gram, cross = phi @ phi.T + np.diag(1 / (p * (1 - p))), new @ phi.T
        expected = np.diag(new @ new.T - cross @ np.linalg.solve(gram, cross.T))
        np.testing.assert_allclose(head(test).logit_variance[:, k].detach(), expected, rtol=1e-3)


@torch.no_grad()
def test_the_prediction_is_the_expected_softmax():
    head = GaussianProcessHead(2, 2, random_features=64).eval()
    nn.init.normal_(head.beta.weight, std=2)
    output = head(torch.randn(6, 2))
    for logits, mean, variance in zip(*output, strict=True):
        gap = stats.norm(float(mean[0] - mean[1]), float(variance.sum().sqrt()))
        assert logits.softmax(0)[0].item() == pytest.approx(gap.expect(special.expit), abs=0.015)


def test_variance_returns_to_the_prior_far_from_the_data():
    head = GaussianProcessHead(2, 2, random_features=512)
    fit_covariance(head, [torch.randn(500, 2)])
    near, far = head(torch.tensor([[0.0, 0.0], [20.0, 20.0]])).logit_variance[:, 0]
    assert near < 0.05
    assert far > 0.8


def test_fitting_twice_does_not_count_the_data_twice():
    head, data = GaussianProcessHead(2, 2, random_features=16), torch.randn(50, 2)
    fit_covariance(head, [data])
    once = head.covariance.clone()
    fit_covariance(head, [data])
    assert torch.equal(head.covariance, once)


def test_autocast_does_not_reach_the_head():
    head, data = GaussianProcessHead(2, 2, random_features=16).eval(), torch.randn(5, 2)
    with torch.autocast("cpu", torch.bfloat16):
        inside = head(data)
    torch.testing.assert_close(inside, head(data))


def test_fitting_needs_a_head_and_data():
    with pytest.raises(ValueError, match="found 0"):
        fit_covariance(nn.Linear(2, 2), [torch.ones(1, 2)])
    with pytest.raises(ValueError, match="none were given"):
        fit_covariance(GaussianProcessHead(2, 2, random_features=4), [])
