"""Does a derived model help on fresh inputs, and how often does one harm?"""
