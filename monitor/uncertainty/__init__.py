"""Parts for building zoo members that know when they do not know."""

from monitor.uncertainty.decomposition import Uncertainty, decompose_classes, decompose_regression
from monitor.uncertainty.dropout import model_precision, predict_mc_dropout
from monitor.uncertainty.ensemble import (
    adversarial_loss,
    brier_loss,
    predict_ensemble,
    train_ensemble,
)
from monitor.uncertainty.gaussian_process import (
    GaussianLogits,
    GaussianProcessHead,
    fit_covariance,
)
from monitor.uncertainty.regression import (
    HeteroscedasticHead,
    HomoscedasticHead,
    MeanVariance,
    gaussian_nll,
)
from monitor.uncertainty.spectral import bound_spectral_norm

__all__ = [
    "GaussianLogits",
    "GaussianProcessHead",
    "HeteroscedasticHead",
    "HomoscedasticHead",
    "MeanVariance",
    "Uncertainty",
    "adversarial_loss",
    "bound_spectral_norm",
    "brier_loss",
    "decompose_classes",
    "decompose_regression",
    "fit_covariance",
    "gaussian_nll",
    "model_precision",
    "predict_ensemble",
    "predict_mc_dropout",
    "train_ensemble",
]
