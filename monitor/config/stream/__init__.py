"""The settings of one entry of `streams:`, a module to a key."""
