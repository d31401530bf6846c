"""The `drift-monitor` command.

Commands import what they need when they run, so that help and queries start quickly and never
load torch.
"""

from monitor.cli.app import main

__all__ = ["main"]
