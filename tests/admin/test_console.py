"""The console, in real Chromium."""

import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from gateway.admin import summary
from gateway.ledger.journal import OUTCOMES
from tests.admin.scenes import clash, update, write
from tests.support.gateways import EVERYTHING, token, token_entry

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
MARKUP = '<img src=x onerror="document.title=1">&amp; #a=b%41+'

# The lowest contrast, as WCAG defines it, of any text against all that lies behind it.
CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = (colours) => {
    for (pen.fillStyle of colours) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) =>
    e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const texts = [...document.body.querySelectorAll(":not(svg *, option)")]
    .filter((e) => e.checkVisibility() && !e.children.length && e.textContent.trim());
  const ratios = texts.map((e) => light([getComputedStyle(e).color]) / light(behind(e)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}"""

expect.set_options(timeout=30_000)


@pytest.fixture
async def page():
    """Fails the test on a script error, a breach of the content policy, or a foreign request."""
    faults = []

    def logged(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def requested(request):
        allowed = r"http://(.*@)?127\.0\.0\.1:\d+/($|console/|api/v1/)"
        if request.method != "GET" or not re.match(allowed, request.url):
            faults.append(request.url)

    async with async_playwright() as playwright:
        chromium = shutil.which("chromium")
        assert chromium, "these tests need chromium on PATH"
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        page.on("pageerror", faults.append)
        page.on("console", logged)
        page.on("request", requested)
        yield page
        await browser.close()
    assert not faults


def rows(page, panel):
    return page.locator(f"#{panel} tbody tr")


def figure(page, title):
    return page.locator("#figures div", has=page.get_by_text(title, exact=True)).locator(".value")


async def cells(row):
    return [text.strip() for text in await row.locator("td").all_inner_texts()]


async def tab_to(page, selector):
    for _ in range(60):
        await page.keyboard.press("Tab")
        if await page.locator(f"{selector}:focus").count():
            return
    pytest.fail(f"Tab does not reach {selector}")


async def test_an_empty_console_says_so_and_fills_as_agents_conflict(serve, backend, page):
    access = [*EVERYTHING, {"who": ["bob"], "may": ["add"], "keys": ["notes/*"]}]
    gateway = await serve(backend.store(access=access))
    await page.goto(gateway.admin_url)
    await expect(page.locator("#chart")).to_have_text("No writes in this period.")
    await expect(page.locator("#journal")).to_contain_text("The journal is empty.")
    await expect(figure(page, "Conflict rate")).to_have_text("–")  # noqa: RUF001
    await expect(rows(page, "stores")).to_contain_text("bob may add on notes/*")
    assert (await cells(rows(page, "stores")))[:4] == ["team", "healthy", "enforce", "demo"]
    assert not re.search("NaN|undefined|null|false", await page.inner_text("body"))

    await clash(gateway.alice, gateway.bob)
    await write(gateway.alice, "calm", "one writer")
    await expect(figure(page, "Conflict rate")).to_have_text("25.0%")
    await expect(rows(page, "journal")).to_have_count(4)
    await expect(page.locator("#chart rect.conflicts")).to_have_count(1)
    await expect(rows(page, "journal").nth(1)).to_contain_text("stale against alice")
    assert await cells(rows(page, "keys")) == ["plan", "1", "33.3%"]
    assert await cells(rows(page, "pairs")) == ["bob", "alice", "1"]
    alice, bob, quiet = [await cells(rows(page, "principals").nth(n)) for n in range(3)]
    assert (alice[:6], bob[:6]) == (["alice", "", *"3300"], ["bob", "", *"1010"])
    assert bob[6] != bob[7] == quiet[6] == quiet[7]
    assert quiet[1] == "quiet in this period"


async def test_it_works_by_keyboard_alone_and_a_refresh_keeps_the_place(serve, backend, page):
    gateway = await serve(backend.store())
    await clash(gateway.alice, gateway.bob)
    await page.goto(gateway.admin_url)
    await expect(rows(page, "keys")).to_have_count(1)
    await tab_to(page, "#period input")
    await page.keyboard.press("ArrowRight")
    await expect(page.locator("#readout")).to_contain_text("per 1 min")
    await tab_to(page, "#chart")
    await page.keyboard.press("Home")
    await expect(page.locator("#readout")).to_contain_text("0 conflicts in 0 writes")

    await tab_to(page, "#keys a")
    latest = (await update(gateway.carol, "plan", "Monday")).revision
    await write(gateway.carol, "other", "not in its history")
    await expect(rows(page, "keys")).to_contain_text("25.0%")
    await page.keyboard.press("Enter")
    await expect(rows(page, "history")).to_have_count(4)
    await expect(rows(page, "history").first).to_contain_text(latest)
    await expect(rows(page, "history").last).to_contain_text("absent")
    await page.keyboard.press("Escape")
    await expect(page.locator("#keys a")).to_be_focused()
    await expect(page).to_have_url(f"{gateway.admin_url}/#since=1h")

    await tab_to(page, "[name=principal]")
    await page.keyboard.type("bob\n")
    await expect(rows(page, "journal")).to_have_count(1)


async def test_the_journal_filters_pages_pauses_and_lives_in_the_address(serve, backend, page):
    gateway = await serve(backend.store())
    await clash(gateway.alice, gateway.bob)
    for number in range(25):
        await write(gateway.carol, f"note {number}", "text")
    await page.goto(gateway.admin_url)
    journal, outcome = rows(page, "journal"), page.get_by_label("Outcome")
    await expect(journal).to_have_count(25)
    assert set(await outcome.locator("option").all_inner_texts()) == {"Any outcome", *OUTCOMES}
    await page.get_by_role("button", name="Older").click()
    await expect(journal).to_have_count(3)
    await outcome.select_option("conflict")
    await expect(journal).to_have_count(1)
    await page.reload()
    await expect(journal).to_have_count(1)
    await page.get_by_role("button", name="Clear").click()
    await expect(journal).to_have_count(25)
    await page.locator("#principals").get_by_role("link", name="alice").click()
    await expect(journal).to_have_count(2)
    await page.go_back()
    await expect(journal).to_have_count(25)

    await page.get_by_role("button", name="Pause").click()
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await page.wait_for_timeout(2500)
    assert not asked
    await write(gateway.alice, "meanwhile", "text")
    await page.get_by_role("button", name="Resume").click()
    await expect(journal.first).to_contain_text("meanwhile")


async def test_what_callers_choose_stays_text_and_fits_a_phone_in_both_schemes(
    serve, backend, page
):
    names = ["alice", MARKUP, "__proto__"]
    gateway = await serve(backend.store(), auth={"tokens": [token_entry(n) for n in names]})
    for key in (MARKUP, "", "a\u202eb\n", "long" * 60):
        await clash(gateway.alice, gateway.agent(MARKUP), key)
    await gateway.agent("__proto__").call("write_note", name=1)
    backend.notes[""] = "by hand"
    await update(gateway.alice, "", "drifted")
    await page.goto(gateway.admin_url)
    await expect(rows(page, "keys").locator("a")).to_have_text(
        ['""', MARKUP, r"a\u{202e}b\u{a}", "long" * 60]
    )
    assert (await cells(rows(page, "pairs")))[0] == MARKUP
    await expect(page.locator("#principals")).to_contain_text("__proto__")

    for scheme, behind in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(15, 18, 23)")):
        await page.emulate_media(color_scheme=scheme)
        await expect(page.locator("body")).to_have_css("background-color", behind)
        assert await page.evaluate(CONTRAST) >= 4.5
    await page.set_viewport_size({"width": 360, "height": 700})
    assert await page.evaluate("() => document.documentElement.scrollWidth") == 360

    for index, entries in ((0, 5), (1, 3)):
        await rows(page, "keys").nth(index).locator("a").click()
        await expect(rows(page, "history")).to_have_count(entries)
        await page.get_by_role("button", name="Close").click()
    await expect(page.locator("#item-title")).to_have_text(f"History of {MARKUP} in team")
    await expect(page.locator("main img, dialog img")).to_have_count(0)
    assert await page.title() == "coherence-gateway"


async def test_it_shows_observe_mode_a_cut_scan_and_each_thing_that_is_down(
    serve, backend, page, redis_server, monkeypatch
):
    gone = backend.store(url=f"{backend.url}/gone", prefix="gone_", policy="none")
    stores = {"team": backend.store(mode="observe"), "plain": gone}
    gateway = await serve(stores, ledger={"url": redis_server.url})
    await write(gateway.alice, "too old", "text")
    await clash(gateway.alice, gateway.bob)
    monkeypatch.setattr(summary, "MOST_SCANNED", 3)
    await page.goto(gateway.admin_url)
    await expect(page.locator("#cut")).to_contain_text("go back only to")
    await expect(page.locator("#figures")).to_contain_text("1 let through by observe mode")
    await expect(rows(page, "journal").first).to_contain_text("would be refused stale")
    await expect(rows(page, "stores")).to_contain_text(["observe", "plain proxy"])
    await page.get_by_role("combobox", name="Store").select_option("plain")
    await expect(page.locator("#journal")).to_contain_text("No entry matches.")
    await expect(page.locator("#cut")).to_be_hidden()

    redis_server.kill()
    await backend.stop()
    await gateway.alice.request("tools/call", {"name": "gone_list_notes"})
    await expect(page.get_by_role("alert")).to_contain_text("The ledger")
    await expect(rows(page, "stores")).to_contain_text("ledger down")
    await expect(rows(page, "stores")).to_contain_text("store down")
    await page.context.set_offline(True)
    await expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer.")
    await expect(page.locator("#health")).to_have_text("health unknown")
    await page.context.set_offline(False)
    await expect(page.locator("#health")).to_have_text("2 stores in trouble")


async def test_a_browser_signs_in_with_a_token_as_its_password(serve, backend, page):
    admin = {"listen": "127.0.0.1:0", "tokens": [token_entry("operator")]}
    gateway = await serve(backend.store(), admin=admin)
    await page.goto(gateway.admin_url.replace("//", f"//me:{token('operator')}@"))
    await expect(page.locator("#health")).to_have_text("1 store healthy")
