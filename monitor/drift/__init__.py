"""From moments to scores and windows. Pure: no clock, torch, network or SQL."""
