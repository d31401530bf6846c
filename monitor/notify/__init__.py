"""Receivers: each delivers one message, once, in bounded time. The outbox does the retrying."""
