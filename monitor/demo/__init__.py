"""The demo: a small zoo, real images and the real daemon."""
