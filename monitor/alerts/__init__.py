"""From scores to alerts. Pure: no clock, torch, network or SQL."""
