"""How replicas share out work."""
