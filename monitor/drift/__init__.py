"""From moments to windows, scores and baselines. Pure: no clock, torch, network or SQL."""
