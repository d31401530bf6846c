"""Gather drift moments inside a serving process, during the forward pass that runs anyway."""

from monitor.probe.graph import GraphProbe
from monitor.probe.probe import Probe, attach

__all__ = ["GraphProbe", "Probe", "attach"]
