"""Follow a stream's published swaps from your own Python server. See docs/serving.md."""

from monitor.domain.decisions import Activation
from monitor.follower.follower import Follower, Served
from monitor.follower.loaders import from_zoo

__all__ = ["Activation", "Follower", "Served", "from_zoo"]
