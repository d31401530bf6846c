"""A network's last dense layer, read and written as one row of weights for each class."""

from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats
from monitor.models.adapting.statistics import Tensors, like


@dataclass(frozen=True)
class Head:
    """A layer with one output feeds a sigmoid, so the other class has a row of zeros."""

    weight: str
    bias: str
    axis: int = 0  # of the weight's outputs

    @property
    def names(self) -> tuple[str, ...]:
        return self.weight, self.bias

    def read(self, tensors: Tensors) -> Floats:
        """Each row ends in its bias."""
        weight = np.moveaxis(tensors[self.weight], self.axis, 0)
        rows = np.column_stack([weight.reshape(len(weight), -1), tensors[self.bias].ravel()])
        return (np.vstack([0 * rows, rows]) if len(rows) == 1 else rows).astype(np.float64)

    def written(self, tensors: Tensors, rows: Floats) -> Tensors:
        if tensors[self.bias].size == 1:
            rows = rows[1:] - rows[:1]
        weight = rows[:, :-1].T if self.axis else rows[:, :-1]
        return like(tensors, {self.weight: weight, self.bias: rows[:, -1]})
