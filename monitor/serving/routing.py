"""Whether a hook or a program shows that it routes by segment.

It shows that by a key which it is never sent, so that one which only repeats the swap cannot pass.
"""

from typing import Any

from monitor.domain.decisions import Activation
from monitor.domain.errors import Refused
from monitor.serving.base import dig

_KEY = "segment_models"


def require_routing(answer: Any, who_should: str) -> None:
    """Fail at once, or a target that knows of one model is waited for until the time-out."""
    if not isinstance(dig(answer, _KEY), dict):
        raise Refused(
            f"nothing shows that it routes by segment. It should serve the swap's `exceptions`, "
            f'and {who_should} {{"{_KEY}": {{SEGMENT: MODEL}}}}; or turn off swap.per_segment'
        )


def routes_as_told(answer: Any, activation: Activation) -> bool:
    """The answer names a segment's model by version or by name, and may leave out the default's."""
    if not isinstance(served := dig(answer, _KEY), dict):
        return not activation.exceptions
    told = {segment: route for route in activation.exceptions for segment in route.segments}
    models = ((name, told.get(segment, activation)) for segment, name in served.items())
    return told.keys() <= served.keys() and all(n in (m.version, m.model) for n, m in models)
