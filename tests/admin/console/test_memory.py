"""The Memory page, and the banner of a mass loss, in real Chromium."""

import asyncio
import time
from datetime import UTC, datetime

from playwright.async_api import expect

from gateway.operations.scan.scan_now import scan_now
from tests.admin.console.browser import MARKUP, button, link, looks_right, refresh, said
from tests.support.operator import put


async def scan(gateway):
    await scan_now(gateway.service.runtime, "team", accept_loss=False, quotes=True)


async def test_a_store_is_browsed_searched_and_brought_back(deploy, backend, page):
    first = {f"note {n:02}": f"fact {n}\n" for n in range(59)} | {MARKUP: f"{MARKUP}\n"}
    backend.notes.update(first)
    site = await deploy(page, backend.store(history={"scan": "1h"}))
    await scan(site.replicas[0])
    second = int(time.time())
    await page.goto(site.link)
    await link(page, "Memory").click()
    listing, items = page.locator("#memory-list"), page.locator("#memory-list li")
    await expect(listing).to_contain_text("60 items")
    await expect(page.locator("#store")).to_have_value("team")
    await link(page, "Next").click()
    await expect(items).to_have_count(10)
    await page.get_by_role("searchbox", name="Text in an item").fill("ONERROR")
    await page.keyboard.press("Enter")
    await expect(items.locator("pre")).to_have_text([MARKUP])

    await asyncio.sleep(second + 1.01 - time.time())  # A field for a time has no less than seconds.
    await put(site.agent("bob"), "note 07", "a rumour\n")
    await put(site.agent("bob"), "new", "his own\n")
    await put(site.agent("carol"), "note 08", None)
    await link(page, "Changes").click()
    await expect(listing).to_contain_text("1 added, 1 changed, 1 removed in the last 15m")
    await expect(items.nth(1).locator(".diff :is(.bad, .good)")).to_have_text(
        ["-fact 7", "+a rumour"]
    )
    await expect(items.locator(".end a")).to_have_text(["bob", "bob", "carol"])
    await looks_right(page)

    await link(page, "Items").click()
    await page.get_by_role("searchbox", name="Text in an item").fill("fact 7")
    then = datetime.fromtimestamp(second, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    await page.get_by_label("As it was at").fill(then.removesuffix(":00"))
    await button(page, "Search").click()
    await link(page, "note 07").click()
    await expect(page.locator("#holds")).to_have_text("fact 7")
    await page.go_back()
    await button(page, "Bring it all back to this time…").click()
    await button(page, "Put back 3 items").click()
    await expect(said(page)).to_contain_text("3 items put back")
    assert backend.notes == first
    await button(page, "Close").click()

    for name in [*first][:31]:
        del backend.notes[name]
    await scan(site.replicas[-1])
    await refresh(page)
    await expect(page.locator("#losses")).to_contain_text("team has lost 31 of its 60 items.")
    await link(page, "See what is gone").click()
    await expect(listing).to_contain_text("0 added, 0 changed, 31 removed")
    await button(page, "Bring it all back…").click()
    await expect(page.locator("#revert-changed .diff")).to_have_count(31)
    await button(page, "Put back 31 items").click()
    await expect(said(page)).to_contain_text("31 items put back")
    assert backend.notes == first
    await expect(page.locator("#losses")).to_be_empty()
