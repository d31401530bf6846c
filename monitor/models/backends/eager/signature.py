"""What a torch module takes, as far as its code and its layers tell."""

import inspect
from collections.abc import Callable

from torch import nn

from monitor.models.backends.eager.taps import first_layer
from monitor.models.inputs.feed import Signature


def signature_of(network: nn.Module, adapter: Callable[..., object] | None = None) -> Signature:
    """With an adapter, the inputs are the adapter's parameters after the network."""
    parameters = _parameters(adapter)[1:] if adapter else _parameters(network.forward)
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    first, table, config = first_layer(network), first_embedding(network), _config(network)
    channels = getattr(first, "in_channels", getattr(first, "num_features", None))
    pad_id = getattr(config, "pad_token_id", None)
    return Signature(
        names=tuple(each.name for each in named),
        required=frozenset(each.name for each in named if each.default is each.empty),
        takes_any_name=any(each.kind is each.VAR_KEYWORD for each in parameters),
        channels=channels if channels in (1, 3) else None,
        takes_images=isinstance(first, nn.Conv2d | nn.BatchNorm2d),
        takes_ids=table is not None,
        pad_id=pad_id if isinstance(pad_id, int) else getattr(table, "padding_idx", None),
        max_tokens=getattr(config, "max_position_embeddings", None),
        classes=getattr(config, "num_labels", None),
    )


def first_embedding(network: nn.Module) -> nn.Module | None:
    return next(
        (m for m in network.modules() if isinstance(m, nn.Embedding | nn.EmbeddingBag)), None
    )


def _config(network: nn.Module) -> object:
    """That of a Hugging Face model, which the operator's own module may wrap."""
    return next((m.config for m in network.modules() if hasattr(m, "config")), None)


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # a function written in C
        return []
