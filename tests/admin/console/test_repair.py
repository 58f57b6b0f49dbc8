"""A principal's page and a revert, in real Chromium."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from gateway.admin.rights import sign_in_link
from tests.admin.console.browser import (
    ALONE,
    MARKUP,
    REPLICATED,
    button,
    cells,
    link,
    looks_right,
    refresh,
    rows,
    said,
)
from tests.admin.scenes import write
from tests.support.gateways import token, token_entry
from tests.support.operator import put
from tests.support.wire import Wire


def hold_the_next(backend, tool):
    """Return the event that lets it go on."""
    go_on = asyncio.Event()

    async def hold(_):
        await go_on.wait()

    backend.once(tool, hold)
    return go_on


@pytest.mark.parametrize("deploy", [ALONE, REPLICATED], indirect=True)
async def test_an_agent_is_stopped_and_reverted(deploy, backend, page):
    site = await deploy(page, backend.store(history={"reads": "1d"}))
    agent = site.agent
    for name in ("kept", "deleted", "rewritten", "replaced"):
        await put(agent("alice"), name, "a\nb\nc\nd\n")
    await put(agent("bob"), "kept", "poison\nb\nc\nd\n")
    await put(agent("bob"), "deleted", None)
    await put(agent("bob"), "rewritten", "poison\n")
    await put(agent("bob"), "replaced", "a\nc\nd\n")
    await put(agent("bob"), MARKUP, MARKUP)
    await put(agent("carol"), "kept", "poison\nb\nc\nd\nlater\n")
    await put(agent("carol"), "rewritten", "mended by hand\n")
    await put(agent("carol"), "replaced", "a\nhers\nc\nd\n")

    await page.goto(site.link)
    await link(rows(page, "principals"), "bob").click()
    await button(page, "Suspend").click()
    await expect(page.locator("#principal-title")).to_have_text("bob suspended")
    await expect(page.locator("#principal-notices")).to_contain_text("Suspended by ops at 20")
    for _ in range(30):
        assert (await write(agent("bob"), "more", "poison")).outcome == "forbidden"
    await refresh(page)
    await expect(rows(page, "refusals").locator("td").last).to_have_text("30")
    assert (await cells(rows(page, "refusals")))[1:3] == ["forbidden", "suspended"]
    await expect(page.locator("#changes .diff")).to_have_count(5)
    await looks_right(page)

    await button(page, "Revert…").click()
    await expect(said(page)).to_contain_text("3 items will be put back; 2 cannot be.")
    await expect(page.locator("#revert-left .key")).to_have_text(["replaced", "rewritten"])
    await expect(page.locator("#revert-left li > .diff")).to_have_count(0)
    await expect(page.locator("#revert-changed li > .diff")).to_have_count(3)
    await expect(page.locator("#revert-changed .later")).to_contain_text("carol")
    await expect(page.locator("#revert-changed .later .good")).to_have_text("+later")
    await expect(page.locator("#revert-notes a")).to_have_text(["carol"])
    await looks_right(page)
    await page.get_by_label("Keep both").check()
    await expect(page.locator("#revert-changed .key").filter(has_text="replaced")).to_be_visible()
    await page.get_by_label("Keep both").uncheck()
    go_on = hold_the_next(backend, "write_note")
    await button(page, "Put back 3 items").click()
    await expect(button(page, "Stop")).to_be_visible()
    await expect(page.get_by_role("progressbar")).to_be_visible()
    for _ in range(2):
        await page.keyboard.press("Escape")
    await page.reload()
    banner = page.locator("#reverting")
    await expect(banner).to_contain_text(re.compile("still running|Another replica is running it"))
    go_on.set()
    await expect(banner).to_contain_text("3 items put back; 2 left alone.")
    assert backend.notes == {
        "kept": "a\nb\nc\nd\nlater\n",
        "deleted": "a\nb\nc\nd\n",
        "replaced": "a\nhers\nc\nd\n",
        "rewritten": "mended by hand\n",
    }
    await refresh(page)
    await button(page, "Dismiss").click()
    await expect(page.locator("#changes li").filter(has_text="undone by ops")).to_have_count(3)
    await link(page, "See the result").click()
    await expect(page.locator("#result-facts")).to_contain_text("Run by ops at 20")
    await expect(page.locator("#put-back .diff")).to_have_count(3)
    await link(page.locator("#left"), "rewritten").click()
    await expect(page.locator("#holds")).to_contain_text("mended by hand")

    await link(page, "Overview").click()
    await expect(rows(page, "principals").filter(has_text="bob")).to_contain_text("suspended")
    await expect(rows(page, "journal").first).to_contain_text("reverted")
    await link(page.locator("#suspended"), "bob").click()
    await button(page, "Resume").click()
    await expect(button(page, "Suspend")).to_be_visible()


async def test_a_revert_covers_each_store_and_the_period_on_the_screen(serve, backend, page):
    mine = backend.store(url=backend.url + "?{principal}", per_principal=True, history={})
    tokens = [token_entry("blind", may=["operate"])]
    gateway = await serve({"mine": mine}, admin={"listen": "127.0.0.1:0", "tokens": tokens})
    gateway.admin_headers = {"Authorization": f"Bearer {token('blind')}"}
    for number in range(20):
        await put(gateway.bob, f"plan {number}", "Friday")
    for _ in range(26):
        assert (await write(gateway.bob, "plan 0", "unread")).outcome == "precondition_required"
    last = (await gateway.journal(outcome="applied"))[-1]["time"]

    async with Wire(int(gateway.admin_url.rpartition(":")[2])) as wire:
        url = f"http://127.0.0.1:{wire.port}"
        await page.goto(sign_in_link(url, token("blind")))
        await expect(page.locator("#health")).to_have_text("2 stores healthy")
        await expect(rows(page, "principals").first.locator("td").nth(2)).to_have_text("46")
        await expect(rows(page, "journal")).to_contain_text(["25 times"])
        await link(rows(page, "principals"), "bob").click()
        await expect(page.locator("#principal-facts")).to_contain_text("It changed mine/bob")
        start, end = (page.locator(f"#principal [name={name}]") for name in ("from", "to"))
        await start.fill("2999-01-01T00:00")
        await button(page, "Revert…").click()
        await expect(page.locator("#revert-title")).to_contain_text("mine/bob from 2999-01-01")
        await expect(said(page)).to_have_text("There is nothing to put back.")
        await button(page, "Cancel").click()
        await end.fill(last[:19].removesuffix(":00"))
        await button(page, "Filter").click()
        await expect(page.locator("#changes")).to_contain_text("From is later than To.")
        await start.fill("2020-01-01T00:00")
        await button(page, "Filter").click()
        await expect(page.locator("#changes li")).to_have_count(20)

        await button(page, "Revert…").click()
        await expect(page.locator("#revert-notes")).to_contain_text("lacks the right content")
        go_on = hold_the_next(backend, "delete_note")
        await button(page, "Put back 20 items").click()
        async with page.expect_response("**/stop-revert"):
            await button(page, "Stop").click()
        go_on.set()
        await expect(said(page)).to_contain_text("An operator stopped it.")
        await button(page, "Close").click()
        done = 20 - len(backend.notes)
        assert 0 < done < 20
        await expect(page.locator("#reverting")).to_contain_text(
            f"before the end, with {done} item"
        )

        await page.goto(f"{url}/#who=bobb")
        await button(page, "Suspend").click()
        notices = page.locator("#principal-notices")
        await expect(notices).to_contain_text("If it is mistyped, the agent that you mean is still")
        await page.goto(f"{url}/#who=bob")
        wire.cut()
        await button(page, "Suspend").click()
        await expect(notices).to_contain_text("bob may still be running")
