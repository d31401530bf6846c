"""Whether to swap, and to which model. Pure: no clock, torch, network or SQL."""
