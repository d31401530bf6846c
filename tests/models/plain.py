"""The drift formulas in plain float64, sharing no code with the package."""

import copy
import math
from collections import defaultdict

import numpy as np
import torch


def layer_inputs(network, inputs, wanted=lambda module: hasattr(module, "running_var")):
    """Each layer's inputs, a float64 array per call, from an all-float64 forward pass."""
    network = copy.deepcopy(network).double().eval()
    for parameter in network.parameters():
        parameter.data = parameter.data.contiguous()
    seen = defaultdict(list)
    for name, module in network.named_modules():
        if wanted(module):

            def keep(_, args, kwargs, name=name):
                seen[name].append((*args, *kwargs.values())[0].numpy().copy())

            module.register_forward_pre_hook(keep, with_kwargs=True)
    x = torch.tensor(inputs)
    with torch.no_grad():
        network(x.double() if x.is_floating_point() else x)
    return seen


def scores(network, inputs, rank_ratio=1.0):
    """`{metric: {layer: score}}`."""
    found = {"wasserstein": {}, "cosine": {}}
    for name, calls in layer_inputs(network, inputs).items():
        layer = network.get_submodule(name)
        matrices = [sample.reshape(len(sample), -1) for call in calls for sample in call]
        values = np.concatenate([truncated(each, rank_ratio) for each in matrices], axis=1)
        eps = getattr(layer, "eps", 0) or 1e-5
        sigma = np.sqrt(layer.running_var.double().numpy() + eps)
        m = (values.mean(axis=1) - layer.running_mean.double().numpy()) / sigma
        s = np.sqrt(values.var(axis=1) + eps) / sigma
        found["wasserstein"][name] = np.mean(m**2 + (s - 1) ** 2)
        found["cosine"][name] = np.mean((1 - s / np.sqrt(s**2 + m**2)) / 2)
    return found


def truncated(matrix, rank_ratio):
    if rank_ratio == 1:
        return matrix
    rank = max(1, math.floor(rank_ratio * min(matrix.shape)))
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return (left[:, :rank] * values[:rank]) @ right[:rank]
