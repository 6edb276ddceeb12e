import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from fanin import Engine
from fanin.web import create_app
from tests.web.hosting import hosted
from tests.web.workflows import Shop

PATIENCE = 45_000


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path / 'fanin.db'}"


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
async def engine(url, namespace, shop):
    async with Engine(url, namespace=namespace, workflows=shop.workflows, drain=0) as engine:
        yield engine


@pytest.fixture
async def http(engine, url, namespace):
    """A client of a dashboard that has the store's URL and none of the workflows."""
    async with hosted(create_app(url, namespace=namespace, auth="none")) as client:
        yield client


@pytest.fixture
async def page():
    """A browser tab. An error in a script, or a breach of the content security policy, fails the test."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("This test needs Chromium on PATH. On Debian, run: apt-get install chromium")
    faults = []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        page = await browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(PATIENCE)
        expect.set_options(timeout=PATIENCE)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
        yield page
        await browser.close()
    assert faults == []
