"""Deriving a model for some shifted inputs: the candidates, and the guards that judge them."""
