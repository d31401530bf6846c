"""Follow a stream's published swaps from your own Python server.

with Follower("cameras", "swap.json", from_zoo("zoo/zoo.yaml"), initial=day) as follower:
    logits = follower.current.module(inputs)
"""

from monitor.domain.decisions import Activation
from monitor.follower.follower import Follower, Served
from monitor.follower.loaders import from_zoo

__all__ = ["Activation", "Follower", "Served", "from_zoo"]
