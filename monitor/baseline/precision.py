"""Single precision, for the arrays that are large enough for it to matter."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from monitor.domain.moments import Floats


def single(values: NDArray[Any]) -> Floats:
    """As float32, which serves wherever `Floats` do."""
    return cast(Floats, values.astype(np.float32, copy=False))
