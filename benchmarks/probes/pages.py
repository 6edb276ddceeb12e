"""The dashboard's pages in Chromium, each from the start of navigation until it is drawn."""

import shutil
from collections.abc import AsyncIterator
from statistics import median

from playwright.async_api import Browser, async_playwright

from benchmarks.ledger import require
from benchmarks.probes.commands import dashboard
from benchmarks.probes.site import Site
from benchmarks.probes.stock import stock
from benchmarks.results import Figure

LIST_MS, RUN_MS = 1000, 2000
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

# Playwright's own waiting backs off to half a second between looks.
_DRAWN_AT = """async ([selector, count]) => {
  const found = () => document.querySelectorAll(selector).length >= count;
  const frame = () => new Promise(requestAnimationFrame);
  while (!found() && performance.now() < 30_000) await frame();
  await frame();
  return found() && performance.now();
}"""


async def _draw(browser: Browser, address: str, selector: str, count: int) -> float:
    """In a new profile, so that nothing is cached."""
    async with await browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        await page.goto(address, wait_until="commit")
        elapsed = await page.evaluate(_DRAWN_AT, [selector, count])
    require(elapsed, f"{address} did not show {count:,} of {selector}")
    return float(elapsed)


async def drawing(site: Site) -> AsyncIterator[Figure]:
    found = await stock(site, 1000)
    layers, items = found.layers, found.items
    last_items = f"runs/{items.id}?step={items.last_step}&offset={items.size - 1}"
    views = (
        (f"The overview, {found.stored:,} stored", "", "a.name", 1, LIST_MS),
        (f"The run list, {found.stored:,} stored", "runs", "tbody a.id", 10, LIST_MS),
        (f"The page of a run, {found.diamond.title}", f"runs/{found.diamond.id}", ".node.done", 4, LIST_MS),
        (f"The page of a run, {layers.title}", f"runs/{layers.id}", ".node.done", layers.size, RUN_MS),
        (f"The page of a run, {items.title}", f"runs/{items.id}", ".node.done", 2, RUN_MS),
        (f"The last item of {items.title}", last_items, f"a[href*='item={items.size - 1}']", 1, RUN_MS),
    )
    with dashboard(site) as address:
        async with (
            async_playwright() as playwright,
            await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE) as browser,
        ):
            for title, place, selector, count, need in views:
                times = [await _draw(browser, f"{address}#/{place}", selector, count) for _ in range(3)]
                yield Figure(title, median(times), "ms", at_most=need)
