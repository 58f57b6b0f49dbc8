"""The Review page, in real Chromium."""

from playwright.async_api import expect

from tests.admin.console.browser import MARKUP, button, link, looks_right, refresh
from tests.admin.scenes import revision, write
from tests.support.gateways import token
from tests.support.operator import put


async def test_held_writes_are_decided_by_keyboard_several_at_once_and_on_a_phone(
    deploy, backend, page
):
    review = [{"who": ["bob"], "rights": ["correct"]}]
    site = await deploy(page, backend.store(history={}, merge=True, review=review))
    alice, bob = site.agent("alice"), site.agent("bob")
    names = ["merges", MARKUP, "wrong", "overtaken"]
    await page.goto(site.link)
    for name in names:
        await put(alice, name, "a\nb\nc\nd\n")
        assert (await put(bob, name, f"{name}\nb\nc\nd\n")).outcome == "held"
    await put(alice, "merges", "a\nb\nc\nlater\n")
    await put(alice, "overtaken", "hers\nb\nc\nd\n")

    await refresh(page)
    await link(page, "Review 4").click()
    cards = page.locator("#queue article")
    own_diff = cards.first.locator(".change > .diff :is(.bad, .good)")
    await expect(own_diff).to_have_text(["-a", "+merges"])
    await expect(cards.first).to_contain_text("by the rule who: bob; rights: correct")
    await expect(cards.first).to_contain_text("It would be merged")
    await expect(cards.first.locator(".later")).to_contain_text("last by alice")
    await expect(cards.first.locator(".later .good")).to_have_text("+later")
    await expect(cards.last).to_contain_text("it would end as conflict, and write nothing")
    await expect(page.locator("#queue .diff").filter(has_text=MARKUP)).to_be_visible()
    await looks_right(page)

    await page.keyboard.type("jxjxa")
    await expect(page.locator("#decision-title")).to_have_text("Approve 2 writes?")
    assert backend.notes[MARKUP] == "a\nb\nc\nd\n"
    await page.keyboard.press("Enter")
    await expect(cards.filter(has_text="Approved and written.")).to_have_count(2)
    assert backend.notes["merges"] == "merges\nb\nc\nlater\n"
    assert backend.notes[MARKUP].startswith(MARKUP)
    await page.keyboard.type("jrjust a rumour\n")
    await expect(cards.nth(2)).to_contain_text("Rejected.")
    assert backend.notes["wrong"] == "a\nb\nc\nd\n"
    assert "just a rumour" in (await bob.call("read_note", name="wrong")).text

    await page.set_viewport_size({"width": 390, "height": 700})
    await button(page, "Approve…").click()
    await expect(button(page, "Approve 1 write")).to_be_in_viewport(ratio=1)
    await button(page, "Approve 1 write").click()
    await expect(cards.last).to_contain_text("Approved, but it ended as conflict.")
    await expect(page.locator("#review-title")).to_have_text("Nothing is waiting")
    assert backend.notes["overtaken"] == "hers\nb\nc\nd\n"

    await write(bob, "wrong", "secret", await revision(bob, "wrong"))
    await page.goto(f"{page.url}&token={token('viewer')}")
    await expect(page.locator("#review-actions")).to_contain_text("rights operate and content")
    await expect(cards.locator(".key")).to_have_text(["wrong"])
    await expect(cards.locator("pre, button")).to_have_count(0)
    await button(page.locator("#review-actions"), "Sign in").click()
    await page.keyboard.type("jkxar")  # In a token, these are no shortcuts.
    assert await page.locator("#sign-in-form [name=token]").input_value() == "jkxar"
