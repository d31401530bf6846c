"""Serving the page, and working it."""

import threading
from contextlib import contextmanager

import uvicorn

from tests.support.processes import free_port, wait_until

PREFIX = "/tools/drift"


@contextmanager
def proxied(app, port=None):
    """Serve only below `PREFIX`, and strip it as a reverse proxy does."""

    async def proxy(scope, receive, send):
        path = scope["path"]
        inner = path.removeprefix(PREFIX) if path.startswith(PREFIX) else "/outside-the-prefix"
        await app({**scope, "path": inner}, receive, send)

    port = port or free_port()
    config = uvicorn.Config(proxy, port=port, lifespan="off", log_config=None, ws="none")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_until(lambda: server.started, "the server")
        yield f"http://127.0.0.1:{port}{PREFIX}/"
    finally:
        server.should_exit = True
        thread.join()


def panel(page, name):
    return page.get_by_role("region", name=name, exact=True)


def banner(page, text):
    return page.locator(".banner", has_text=text)


def act(page, name, verb):
    button(page, name).click()
    confirm(page, verb)


def confirm(page, verb):
    page.locator("#question").get_by_role("button", name=verb).click()


def forgive(errors, status):
    """Chromium logs every answer that is not a success."""
    errors[:] = [error for error in errors if f"status of {status}" not in error]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def refresh(page):
    """Spares the wait for the page's next turn."""
    page.evaluate("dispatchEvent(new Event('acted'))")
