import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def open_page(*flags):
    """A page in headless Chromium. A script error or a refused resource fails the test."""
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    errors = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
    assert not errors
