"""Checking ids before they are looked up.

On a GPU, an id past the end of its table fails inside a kernel, and then so does every later call
in the process.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from monitor.domain.errors import BadRecord, Cause


class CheckedIds(TorchFunctionMode):
    """Checks at each lookup, since a network may have many tables, and offset or hash its ids."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if func is functional.embedding or func is functional.embedding_bag:
            check_ids(*args[:2])
        return func(*args, **kwargs or {})


def check_ids(ids: Tensor, table: Tensor) -> None:
    if len(stray := ids[(ids < 0) | (ids >= len(table))]):
        raise BadRecord(
            Cause.WRONG_SHAPE,
            f"id {stray[0].item()} is out of range: the model's embedding has ids 0 to "
            f"{len(table) - 1}; send ids from its own tokenizer, and no more than it takes",
        )
