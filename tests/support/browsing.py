"""The system's Chromium, driven by Playwright."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.cluster.waiting import TIMEOUT

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)

expect.set_options(timeout=TIMEOUT * 1000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("needs chromium on the PATH")
    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=CHROMIUM)) as it,
    ):
        yield it


@pytest.fixture
def page(browser):
    """Fails the test on any error in the page, a breach of its security policy included."""
    errors = []
    with closing(browser.new_page()) as page:
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: line.type == "error" and errors.append(line.text))
        yield page
    assert [error for error in errors if "net::ERR_" not in error] == []


def quota_row(page, name):
    return page.get_by_role("treeitem").filter(has=page.get_by_text(name, exact=True))
