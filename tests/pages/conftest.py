import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from screen import DESKTOP


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("no Chromium on PATH")
    expect.set_options(timeout=30_000)  # reached only when a check fails, or on a very busy machine
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """Open a file with the clock stopped. A script error, a dialog or a web request fails the test."""
    contexts, faults = [], []

    def visit(path, device=DESKTOP, script=""):
        contexts.append(context := browser.new_context(**device, offline=True))
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("dialog", faults.append)
        context.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        context.clock.install(time=0)
        context.clock.pause_at(3600)
        page = context.new_page()
        if script:
            page.add_init_script(script)
        page.goto(path.as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults
