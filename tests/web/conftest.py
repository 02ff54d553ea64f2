import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright
from support.consoles import Console, define_shop

PATIENCE = 60_000  # ms, as other tests share the machine


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda site, *arguments, **options: stack.enter_context(
            closing(Console(site, *arguments, **options))
        )


@pytest.fixture
def console(lite_site, serve):
    define_shop(lite_site)
    return serve(lite_site)


@pytest.fixture
def page():
    """It fails the test on any error of a script, and on anything that the content policy blocks."""
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
        page, faults = browser.new_page(), []
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", faults.append)
        page.on("console", lambda each: "Content Security Policy" in each.text and faults.append(each.text))
        yield page
        browser.close()
    assert faults == []
