"""Making another system's words fit to be stored and shown."""

from collections.abc import Iterable

MAX_QUOTE = 300
_SHORTEST_SECRET = 4  # shorter ones match ordinary words, and masking would show where


def quote_safely(text: str, secrets: Iterable[str]) -> str:
    """One short printable line, with the secrets masked.

    >>> quote_safely("bad token hunter2\\n  try again", ["hunter2"])
    'bad token *** try again'
    """
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    line = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    return line if len(line) <= MAX_QUOTE else line[: MAX_QUOTE - 1] + "…"
