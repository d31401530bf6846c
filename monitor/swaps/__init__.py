"""The swap machine and its policy. Pure: no clock, torch, network or SQL."""
