"""Read a running monitor's history, alerts and swaps from Python. See docs/api.md."""

from monitor.client.client import Client, ClientError

__all__ = ["Client", "ClientError"]
