"""Follow a stream's published swaps from your own Python server. See docs/serving.md."""

from monitor.domain.decisions import Activation
from monitor.follower.follower import Follower
from monitor.follower.loaders import from_zoo
from monitor.follower.routes import Served

__all__ = ["Activation", "Follower", "Served", "from_zoo"]
