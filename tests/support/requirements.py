"""What a test needs from its machine."""

import os

import pytest


class Missing(Exception):
    """A real service cannot run here. The message says what to install."""


def require(condition, why):
    """Skip the test unless `condition` holds. CI must skip nothing, so there it fails."""
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"{why} (required under CI=true)", pytrace=False)
    pytest.skip(why)
