"""An item's page, in real Chromium."""

from playwright.async_api import expect

from gateway.admin.rights import sign_in_link
from tests.admin.console.browser import (
    ADMIN,
    MARKUP,
    button,
    figure,
    link,
    looks_right,
    refresh,
    rows,
    said,
)
from tests.admin.scenes import revision, write
from tests.support.gateways import token
from tests.support.operator import put


async def test_an_items_page_tells_its_story_and_restores_as_rights_allow(serve, backend, page):
    gateway = await serve(backend.store(history={"reads": "1d"}, merge=True), admin=ADMIN)
    first = f"one\n{MARKUP}\nthree\nfour\nfive\n"
    await put(gateway.alice, "plan", first)
    seen = await revision(gateway.bob, "plan")
    await put(gateway.alice, "plan", first.replace("one\n", "uno\u202e\n"))
    assert (await write(gateway.bob, "plan", first.replace("five", "cinq"), seen)).report["merged"]
    await write(gateway.carol, "plan", first.replace("one\n", "eins\n"), seen)
    steps, restore = page.locator("#history li"), button(page, "Restore")

    await page.goto(sign_in_link(gateway.admin_url, token("viewer")))
    await expect(figure(page, "Merged")).to_have_text("1")
    await expect(figure(page, "Conflicts")).to_have_text("1")
    await rows(page, "keys").locator("a").click()
    await expect(steps.locator(".badge")).to_have_text(["conflict", "merged", *["applied"] * 2])
    await expect(page.locator("#item-facts")).to_contain_text("Last written by bob")
    await expect(page.locator("#holds")).to_contain_text("takes a token with the right content")
    await expect(steps.first).to_contain_text("Nothing was written.")
    await expect(page.locator("pre")).to_have_count(0)

    await page.goto(f"{page.url}&token={token('reader')}")
    await expect(page.locator(".blame dt a")).to_have_text(["alice", "alice", "bob"])
    await expect(page.locator(".blame dd").last).to_have_text("cinq")
    await expect(page.locator("#readers a")).to_have_text(["alice", "bob", "carol"])
    tried, lost_to = (steps.first.locator(".beside > div").nth(n) for n in range(2))
    await expect(tried).to_contain_text(f"eins {MARKUP} three")
    await expect(lost_to.locator(".good")).to_have_text("+cinq")
    await link(page, "Plain text").click()
    await expect(page.locator("#holds")).to_have_text(rf"uno\u{{202e}} {MARKUP} three four cinq")
    await expect(steps.nth(1).locator(".diff :is(.bad, .good)")).to_have_text(["-five", "+cinq"])
    await expect(steps.last).to_contain_text(f"+{MARKUP}")
    await expect(restore).to_have_count(0)

    await page.goto(f"{page.url}&token={token('ops')}")
    await expect(restore).to_have_count(2)
    await expect(page.locator(".diff")).to_have_count(4)
    await looks_right(page)
    await restore.last.click()
    await expect(said(page)).to_contain_text("1 item will be put back.")
    await expect(page.locator("#revert .diff .good")).to_have_text(["+one", "+five"])
    await button(page, "Cancel").click()
    assert "cinq" in backend.notes["plan"]
    await restore.last.click()
    await button(page, "Put back 1 item").click()
    await expect(said(page)).to_have_text("1 item put back.")
    assert backend.notes["plan"] == first
    await button(page, "Close").click()
    await expect(page.locator("#item-facts")).to_contain_text("Last written by ops")

    await put(gateway.alice, "plan", long := "a line\n" * 3000 + "the end")
    await refresh(page)
    await page.get_by_role("combobox", name="Outcome").select_option("merged")
    await expect(steps).to_have_count(1)
    await page.locator("#holds").get_by_role("button", name="Show all").click()
    await page.get_by_role("combobox", name="Outcome").select_option("")
    await expect(steps).to_have_count(6)
    assert await page.locator("#holds").text_content() == long

    backend.notes["old"] = "from before\n"
    await put(gateway.bob, "old", "replaced\n")
    backend.notes["old"] = "replaced\nby hand\n"
    await put(gateway.bob, "old", "first\nreplaced\nby hand\n")
    await page.goto(f"{gateway.admin_url}/#in=team&item=old")
    await expect(page.locator(".blame dt > :first-child")).to_have_text(["bob", "bob", "outside"])
    drift = steps.filter(has_text="changed around the gateway")
    for press, held in (
        (button(drift, "Undo"), "first\nreplaced\n"),
        (button(page, "Restore the version before"), "from before\n"),
    ):
        await press.click()
        await button(page, "Put back 1 item").click()
        await expect(said(page)).to_contain_text("1 item put back")
        assert backend.notes["old"] == held
        await button(page, "Close").click()
    await expect(drift).to_contain_text("undone by ops")
