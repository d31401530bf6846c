"""Wording messages, and delivering the outbox."""
