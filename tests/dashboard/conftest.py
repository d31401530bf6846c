"""Chromium, and a page that fails its test if the console shows an error."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from monitor.api.app import create_app
from monitor.store.upkeep.migrate import open_database
from tests.dashboard.driving import proxied
from tests.dashboard.staging import report
from tests.support import history
from tests.support.requirements import require

PATIENCE_MS = 30_000


@pytest.fixture(scope="package")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    require(program, "the dashboard's tests need chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--disable-quic"]
        )
        yield browser
        browser.close()


@pytest.fixture
def errors():
    """What the console has shown. A test that provokes errors takes them out."""
    return []


@pytest.fixture
def page(browser, errors):
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        page.on("pageerror", lambda error: errors.append(error.stack))
        yield page
    assert errors == []


@pytest.fixture
def database(tmp_path):
    database = open_database(f"sqlite:///{tmp_path / 'monitor.db'}")
    history.register(database)
    report(database)
    yield database
    database.close()


@pytest.fixture
def visit(page, database):
    with ExitStack() as stack:

        def visit(query="", *names, **config):
            context = history.context_of(database, history.config_of(*names, **config))
            page.goto(stack.enter_context(proxied(create_app(context))) + query)

        yield visit
        page.goto("about:blank")
