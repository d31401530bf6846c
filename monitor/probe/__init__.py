"""Gather drift moments inside a serving process, during the forward pass that runs anyway."""

from monitor.probe.probe import Probe, attach

__all__ = ["Probe", "attach"]
