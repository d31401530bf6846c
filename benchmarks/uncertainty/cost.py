"""CPU time as a multiple of the plain network's, measured in turns."""

import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import timm
import torch
from torch import nn

from benchmarks.common.training import to_tensor
from benchmarks.uncertainty import methods
from benchmarks.uncertainty.monitored import monitor, open_zoo
from benchmarks.uncertainty.networks import MEMBERS, PERTURBATIONS
from benchmarks.uncertainty.report import print_table
from monitor.uncertainty import GaussianProcessHead, bound_spectral_norm, fit_covariance


def relative_costs(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The median over rounds of each call's time divided by the first call's."""
    times = np.empty((rounds + 1, len(calls)))
    for turn in times:
        for at, call in enumerate(calls.values()):
            started = time.process_time()
            call()
            turn[at] = time.process_time() - started
    warm = times[1:]
    return dict(zip(calls, np.median(warm / warm[:, :1], axis=0), strict=True))


@torch.inference_mode()
def method_costs(networks: Mapping[str, nn.Module], inputs: np.ndarray) -> dict[str, float]:
    timed = methods.single_networks(networks)
    for perturbation in PERTURBATIONS:
        for size in range(1, MEMBERS + 1):
            members = [networks[f"{perturbation}-{at}"] for at in range(size)]
            timed[methods.ensemble_name(size, perturbation)] = partial(methods.ensemble, members)
    x = to_tensor(inputs[: methods.CHUNK])
    return relative_costs({name: partial(method, x) for name, method in timed.items()}, rounds=41)


def resnet18(seed: int = 0, sngp: bool = False, drop_rate: float = 0.0) -> nn.Module:
    """Untrained, since cost does not depend on the weights."""
    torch.manual_seed(seed)
    network = timm.create_model("resnet18", drop_rate=drop_rate)
    if sngp:
        bound_spectral_norm(network, 6.0)
        network.fc = GaussianProcessHead(512, 1000)
        fit_covariance(network, [torch.randn(2, 3, 64, 64)])
    return network


def daemon_costs() -> None:
    """What each estimator adds to measuring drift on a full-sized network."""
    variants = {"sngp": {"sngp": True}, "dropout": {"drop_rate": 0.2}}
    variants |= {f"member-{at}": {"seed": at} for at in range(MEMBERS)}
    factory = "benchmarks.uncertainty.cost:resnet18"
    zoo = open_zoo({name: {"factory": factory, "args": args} for name, args in variants.items()})
    ensemble = partial(monitor, zoo, "member-0", type="ensemble", members=list(variants)[2:])
    monitors = {
        "None": monitor(zoo, "member-0"),
        "SNGP": monitor(zoo, "sngp", type="sngp"),
        "MC dropout, 10 passes, dropout in the head": monitor(zoo, "dropout", type="mc_dropout"),
        "Ensemble of 5": ensemble(),
        "Ensemble of 5, `share: 0.25`": ensemble(share=0.25),
    }
    inputs = np.random.default_rng(0).normal(size=(32, 3, 224, 224)).astype(np.float32)
    costs = relative_costs({name: partial(run, inputs) for name, run in monitors.items()}, rounds=3)
    print_table("Estimator", {name: {"Cost": f"{cost:.2f}×"} for name, cost in costs.items()})
