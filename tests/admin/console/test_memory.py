"""The Memory page, and the banner of a mass loss, in real Chromium."""

import asyncio
import json
import time
from datetime import UTC, datetime

import pytest
from playwright.async_api import expect

from gateway.admin.rights import sign_in_link
from gateway.operations.scan.scan_now import scan_now
from tests.admin.console.browser import MARKUP, button, link, looks_right, refresh, said
from tests.support.gateways import server_memory
from tests.support.operator import entity, put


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


@pytest.mark.heavy
async def test_a_store_of_20_000_items_opens_within_2_s(serve, page, tmp_path, any_ledger):
    facts = [f"Fact {n} about this person, in a sentence of the usual length." for n in range(5)]
    people = (entity(f"Person {n}", *facts) | {"type": "entity"} for n in range(20_000))
    (tmp_path / "memory.jsonl").write_text("\n".join(map(json.dumps, people)))
    store = server_memory(tmp_path, history={"scan": "1h"}, shared=bool(any_ledger))
    gateway = await serve(store, ledger=any_ledger)
    await scan(gateway)
    began = time.monotonic()
    await page.goto(f"{sign_in_link(gateway.admin_url, gateway.service.key)}&page=memory")
    await page.wait_for_function("() => document.body.innerText.includes('20,000 items')")
    print(f"opened in {(took := time.monotonic() - began):.2f} s")
    assert took < 2
