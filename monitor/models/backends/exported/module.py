"""An exported graph as a torch module, for a server that follows swaps."""

import torch
from torch import Tensor

from monitor.models.backends.exported.graph import Graph
from monitor.models.version import Versioned


class ExportedModule(Versioned):
    """Takes the graph's inputs in order or by name, just as they were exported."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.version)
        self._graph = graph

    def forward(self, *inputs: Tensor, **named: Tensor) -> object:
        names = [port.name for port in self._graph.ports]
        given = dict(zip(names, inputs, strict=False)) | named
        if given.keys() != set(names) or len(inputs) + len(named) != len(names):
            raise TypeError(f"the model takes {', '.join(names)}")
        tensors = {name: torch.as_tensor(x) for name, x in given.items()}
        return self._graph.wrap(self._graph.run(tensors))
