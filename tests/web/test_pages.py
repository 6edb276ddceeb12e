"""The pages in Chromium, used as someone on call would."""

import re

import pytest
from fastapi import FastAPI
from playwright.async_api import expect

from fanin import Engine, Step, Workflow
from fanin.web import create_app
from tests.support.proxy import Proxy
from tests.web.hosting import hosted, reaching
from tests.web.workflows import AWKWARD_IDS, MARKUP


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def node(page, name):
    return region(page, "Graph").get_by_role("link", name=re.compile(f"^{name}: "))


async def press(within, name):
    await within.get_by_role("button", name=name, exact=True).click()


async def has_status(page, word):
    await expect(page.locator(".title .badge")).to_have_text(word)


async def test_a_run_is_started_and_watched_live(page, http, shop):
    await page.goto(str(http.base_url))
    await press(region(page, "Workflows").get_by_role("row", name="gated"), "Start")
    await page.get_by_label("Input").fill("{oops")
    await press(page.get_by_role("dialog"), "Start")
    await expect(page.get_by_role("dialog")).to_contain_text("input: this is not JSON")
    await page.get_by_label("Input").fill("9007199254740993")
    await press(page.get_by_role("dialog"), "Start")
    await expect(node(page, "work")).to_contain_text("running")
    await expect(region(page, "Run data")).to_contain_text("9007199254740993")
    await expect(region(page, "Timeline")).to_contain_text('waiting for "work"')
    await expect(region(page, "Step")).to_contain_text("At the gate")
    await expect(page.locator(".edge text")).to_have_text(["next"])
    shop.gate.set()
    await has_status(page, "Completed")
    await node(page, "after").click()
    await expect(region(page, "Step")).to_contain_text('"finished"')


async def test_a_failure_is_found_understood_resumed_and_rerun(page, http, engine, shop):
    run = await engine.start("etl", "today", id="nightly-7")
    await run.wait()
    await page.goto(str(http.base_url))
    await expect(region(page, "Needs attention")).to_contain_text("the warehouse is down")
    await page.get_by_role("link", name="nightly-7").click()
    await expect(region(page, "Step")).to_contain_text("raise ConnectionError(self.outage)")
    await expect(region(page, "Step")).to_contain_text("WARNING Loading today")
    await expect(page.locator(".row.critical .bar.failed")).to_have_count(2)
    await expect(node(page, "publish")).to_contain_text("blocked")

    shop.outage = None
    await press(region(page, "Why"), "Resume")
    await press(page.get_by_role("dialog"), "Resume")
    await has_status(page, "Completed")
    await expect(region(page, "Step")).to_contain_text('"loaded"')
    assert shop.extracted == 1

    await node(page, "extract").click()
    await expect(region(page, "Step")).to_contain_text('"rows": 3')
    await press(page, "Rerun from here")
    await press(page.get_by_role("dialog"), "Rerun")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await run.wait()
    assert shop.extracted == 2


async def test_a_wait_is_approved_and_a_retry_cancelled_from_the_overview(page, http, engine):
    order, retrying = await engine.start("order", {"cents": 5}), await engine.start("retrying")
    await reaching(order, "approval", "waiting")
    await reaching(retrying, "call", "waiting")
    await page.goto(str(http.base_url))
    attention = region(page, "Needs attention")
    await expect(attention).to_contain_text(re.compile(r"waiting to retry at .* UTC \(in \d+ min\), after"))
    await press(attention, "Send signal")
    await expect(page.get_by_label("Value")).to_have_value(re.compile('"approved": true'))
    await page.get_by_label("Value").fill('{"approved": "yes"}')
    await press(page, "Send")
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("approved")
    await page.get_by_label("Value").fill('{"approved": true, "note": "go ahead"}')
    await press(page, "Send")
    assert (await order.wait()).result("ship") == "go ahead"

    await press(attention.get_by_role("row", name=retrying.id), "Cancel")
    await press(page, "Cancel run")
    await expect(attention).to_contain_text("No run is held up")
    assert (await retrying.wait()).status == "cancelled"


async def test_a_run_that_a_deploy_left_behind_is_upgraded(page, url, namespace):
    async with Engine(url, namespace=namespace, worker=False) as before:
        await before.start(Workflow("deployed", [Step("old", lambda: 1)]), id="d")
    async with (
        Engine(url, namespace=namespace, workflows=[Workflow("deployed", [Step("new", lambda: 2)])]) as engine,
        hosted(create_app(engine, auth="none")) as http,
    ):
        await page.goto(f"{http.base_url}#/runs/d")
        await expect(region(page, "Why")).to_contain_text('"old"')
        await press(page, "Upgrade")
        await press(page.get_by_role("dialog"), "Upgrade")
        await has_status(page, "Completed")
        await expect(page.locator(".node")).to_have_text([re.compile("^new: done")])


async def test_two_edges_between_the_same_steps_have_labels_apart(page, http, engine):
    workflow = Workflow("twice", [Step("numbers", lambda: [1])])
    workflow.map(over="numbers", name="each")(lambda ctx, item: item)
    await engine.run(workflow, id="t")
    await page.goto(f"{http.base_url}#/runs/t")
    labels = page.locator(".edge text")
    await expect(labels).to_have_text(["dependsOn", "next"])
    upper, lower = [await label.bounding_box() for label in await labels.all()]
    assert lower["y"] - upper["y"] > upper["height"] * 0.7  # A box has a margin around its letters.


async def test_markup_stays_text_and_any_id_opens(page, http, engine, shop):
    shop.outage = MARKUP
    for id in AWKWARD_IDS:
        await (await engine.start(MARKUP, {MARKUP: MARKUP}, id=id)).wait()
    await page.goto(str(http.base_url))
    await expect(region(page, "Needs attention")).to_contain_text(MARKUP)
    await expect(region(page, "Workflows")).to_contain_text(MARKUP)
    await expect(page.locator("main :is(img, script)")).to_have_count(0)
    await page.get_by_role("link", name="Runs", exact=True).click()
    for index, id in enumerate(reversed(AWKWARD_IDS)):
        await expect(page.get_by_role("heading", name="Runs")).to_be_visible()
        await page.locator("a.id").nth(index).click()
        await expect(region(page, "Step")).to_contain_text(f"ConnectionError: {MARKUP}")
        assert await page.locator("h1").text_content() == id
        await expect(page.locator("main :is(img, script)")).to_have_count(0)
        await page.go_back()


async def test_every_view_has_an_address(page, http, engine):
    for run in await engine.start_many("echo", range(60), ids=[f"echo-{number}" for number in range(60)]):
        await run.wait()
    await (await engine.start("batch", 30, id="batch")).wait()
    await page.goto(f"{http.base_url}#/runs")
    await page.get_by_role("combobox", name="Workflow").select_option("echo")
    await expect(page.locator("a.id").first).to_have_text("echo-59")
    await page.get_by_role("link", name="Older").click()
    await page.reload()
    await expect(page.locator("a.id")).to_have_text([f"echo-{number}" for number in reversed(range(10))])
    await expect(page.get_by_role("combobox", name="Workflow")).to_have_value("echo")

    await page.get_by_role("searchbox").fill("batch")
    await page.keyboard.press("Enter")
    await expect(node(page, "invert")).to_contain_text("1 of 30 failed")
    await expect(region(page, "Step").get_by_role("listitem")).to_have_text([re.compile("Item 17.*ZeroDivisionError")])
    await page.get_by_role("link", name="All 30").click()
    await region(page, "Step").get_by_role("link", name="Next").click()
    await page.get_by_role("link", name="Item 19").click()
    await page.reload()
    await expect(region(page, "Step").locator("pre")).to_have_text("0.5")

    await page.goto(f"{http.base_url}#/runs/missing")
    await expect(page.get_by_role("heading", name="No such run")).to_be_visible()


async def test_the_keyboard_alone_reaches_a_step_and_changes_the_theme(page, http, engine):
    await (await engine.start("etl", id="e")).wait()
    await page.goto(f"{http.base_url}#/runs/e")
    await page.get_by_role("button", name="Fit").focus()
    for key in ("Tab", "ArrowLeft", "Enter"):
        await page.keyboard.press(key)
    await expect(region(page, "Step").get_by_role("heading", level=2)).to_have_text("extract")
    await expect(node(page, "extract")).to_be_focused()
    await page.get_by_role("button", name="Dark theme").press("Enter")
    await page.reload()
    await expect(page.locator("html")).to_have_css("color-scheme", "dark")


async def test_large_graphs_of_each_shape_are_drawn_without_overlap(page, http, engine):
    shapes = {
        "chain": (300, lambda step: [step - 1]),
        "fan": (300, lambda step: [0]),
        "tree": (120, lambda step: [(step - 1) // 2]),
    }
    for name, (size, sources) in shapes.items():
        steps = [Step(str(n), lambda: None, depends_on=[str(s) for s in sources(n) if n]) for n in range(size)]
        await engine.run(Workflow(name, steps), id=name)
        await page.goto(f"{http.base_url}#/runs/{name}")
        await expect(page.locator("h1")).to_have_text(name)
        boxes = await page.locator(".node.done").evaluate_all("all => all.map(n => n.getBoundingClientRect().toJSON())")
        assert len(boxes) == size
        assert not any(
            a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]
            for index, a in enumerate(boxes)
            for b in boxes[:index]
        )


async def test_mounted_behind_a_token_a_child_links_to_its_parent(page, engine, url, namespace):
    child = (await engine.run("parent", id="p")).result("delegate")
    dashboard, app = create_app(url, namespace=namespace, token="secret"), FastAPI()
    app.mount("/ops/runs", dashboard)
    async with hosted(app, dashboard) as http:
        await page.goto(f"{http.base_url}ops/runs#/runs/p?step=delegate")
        await page.get_by_label("Token").fill("wrong")
        await press(page, "Sign in")
        await expect(page.get_by_text("That token is wrong.")).to_be_visible()
        await page.get_by_label("Token").fill("secret")
        await press(page, "Sign in")
        await page.get_by_role("link", name=child).click()
        await expect(region(page, "Run data")).to_contain_text("from the parent")
        await page.get_by_role("link", name="p", exact=True).click()
        await expect(page.locator("h1")).to_have_text("p")


class TestWhileTheStoreIsAway:
    @pytest.fixture
    def url(self, redis_server):
        return redis_server.url

    async def test_the_page_says_so_and_recovers(self, page, engine, shop, redis_server, url, namespace):
        run = await engine.start("gated", id="g")
        with Proxy(redis_server.port) as proxy:
            proxy.refuse()
            through = url.replace(f":{redis_server.port}", f":{proxy.port}")
            async with hosted(create_app(through, namespace=namespace, auth="none")) as http:
                banner = page.locator("#banner")
                await page.goto(str(http.base_url))
                await expect(banner).to_contain_text("The store is away")
                proxy.accept()
                await page.get_by_role("link", name="g", exact=True).click()
                await has_status(page, "Running")
                await expect(banner).to_be_empty()

                proxy.refuse()
                await expect(banner).to_contain_text("The store is away")
                assert (await http.get("api/runs")).status_code == 503
                shop.gate.set()
                await run.wait()
                proxy.accept()
                await has_status(page, "Completed")
                await expect(banner).to_be_empty()
