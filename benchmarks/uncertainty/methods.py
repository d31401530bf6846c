"""Each compared method as a function from images to a prediction, and its scores."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch import Tensor, nn

from benchmarks.common.images import Images
from benchmarks.common.training import to_tensor
from benchmarks.uncertainty.networks import MEMBERS, PERTURBATIONS
from monitor.domain.moments import Total
from monitor.drift.quality import label_values, quality_signals
from monitor.models.outputs.reading import read_outputs
from monitor.uncertainty import decompose_classes, predict_mc_dropout

PASSES = 10
CHUNK = 128


@dataclass(frozen=True)
class Prediction:
    probs: np.ndarray
    doubt: np.ndarray | None = None  # the method's own measure of novelty, if it has one


Method = Callable[[Tensor], Prediction]


def single_networks(networks: Mapping[str, nn.Module]) -> dict[str, Method]:
    return {
        "Plain": partial(_one_pass, networks["none-0"]),
        "MC dropout": partial(_mc_dropout, networks["dropout"]),
        "DNN-SN": partial(_one_pass, networks["dnn-sn"]),
        "DNN-GP": partial(_one_pass, networks["dnn-gp"]),
        "SNGP": partial(_one_pass, networks["sngp"]),
        "MCD-GP": partial(_mc_dropout, networks["mcd-gp"]),
        "DUQ": partial(_duq, networks["duq"]),
    }


def predict_all(networks: Mapping[str, nn.Module], inputs: np.ndarray) -> dict[str, Prediction]:
    """Every method's prediction. Ensembles of different sizes share their members' passes."""
    found = {name: _run(method, inputs) for name, method in single_networks(networks).items()}
    for perturbation in PERTURBATIONS:
        members = [networks[f"{perturbation}-{at}"] for at in range(MEMBERS)]
        each = [_run(partial(_one_pass, member), inputs) for member in members]
        for size in range(1, MEMBERS + 1):
            found[ensemble_name(size, perturbation)] = _pooled(each[:size])
    return found


def ensemble_name(size: int, perturbation: str) -> str:
    return f"Ensemble of {size}" + ("" if perturbation == "none" else f", {perturbation}")


def ensemble(members: list[nn.Module], x: Tensor) -> Prediction:
    return _pooled([_one_pass(member, x) for member in members])


def quality(probs: np.ndarray, images: Images) -> dict[str, float]:
    values = label_values(np.log(probs.astype(np.float64).clip(min=1e-30)), images.labels)
    return quality_signals({name: Total(len(x), x.sum(axis=0)) for name, x in values.items()})


def separation(seen: np.ndarray, unseen: np.ndarray) -> tuple[float, float]:
    """AUROC and AUPR of a score that should be higher on the unseen."""
    truth = np.repeat([0, 1], [len(seen), len(unseen)])
    scores = np.concatenate([seen, unseen])
    return roc_auc_score(truth, scores), average_precision_score(truth, scores)


@torch.inference_mode()
def _run(method: Method, inputs: np.ndarray) -> Prediction:
    parts = [method(to_tensor(inputs[at : at + CHUNK])) for at in range(0, len(inputs), CHUNK)]
    probs = np.concatenate([part.probs for part in parts])
    if parts[0].doubt is None:
        return Prediction(probs)
    return Prediction(probs, np.concatenate([part.doubt for part in parts]))


def _one_pass(network: nn.Module, x: Tensor) -> Prediction:
    outputs = read_outputs(network(x), "logits", "network", len(x))
    return Prediction(np.exp(outputs.log_probs), outputs.values.get("epistemic"))


def _mc_dropout(network: nn.Module, x: Tensor) -> Prediction:
    pooled = predict_mc_dropout(network, x, PASSES)
    return Prediction(pooled.mean.numpy(), pooled.epistemic.numpy())


def _duq(network: nn.Module, x: Tensor) -> Prediction:
    log_kernels = network(x)
    return Prediction(log_kernels.softmax(1).numpy(), -log_kernels.amax(1).numpy())


def _pooled(members: list[Prediction]) -> Prediction:
    pooled = decompose_classes(torch.from_numpy(np.stack([each.probs for each in members])))
    return Prediction(pooled.mean.numpy(), pooled.epistemic.numpy() if len(members) > 1 else None)
