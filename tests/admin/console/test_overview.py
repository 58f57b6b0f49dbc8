"""The console's first page, in real Chromium."""

import re

from playwright.async_api import expect

from gateway.admin.rights import sign_in_link
from gateway.ledger.journal import OUTCOMES
from tests.admin.console.browser import (
    MARKUP,
    button,
    cells,
    figure,
    looks_right,
    refresh,
    rows,
    tab_to,
)
from tests.admin.scenes import clash, update, write
from tests.support.gateways import EVERYTHING, token_entry
from tests.support.wire import Wire


def steps(page):
    return page.locator("#history li")


async def is_where_it_was(control):
    await expect(control).to_be_focused()
    await expect(control).to_be_in_viewport()


async def test_an_empty_console_says_so_and_fills_as_agents_conflict(serve, backend, page):
    access = [
        EVERYTHING[0] | {"who": ["alice", "bob"]},
        {"who": ["carol"], "may": ["add"], "keys": ["notes/*"]},
    ]
    gateway = await serve(backend.store(access=access))
    await page.goto(gateway.admin_url)
    await expect(page.locator("#chart")).to_have_text("No writes in this period.")
    await expect(page.locator("#journal")).to_contain_text("The journal is empty.")
    await expect(figure(page, "Conflict rate")).to_have_text("–")  # noqa: RUF001
    await expect(rows(page, "stores")).to_contain_text("carol may add on notes/*")
    assert (await cells(rows(page, "stores")))[:4] == ["team", "healthy", "enforce", "demo"]
    assert not re.search("NaN|undefined|null|false", await page.inner_text("body"))

    await clash(gateway.alice, gateway.bob)
    await write(gateway.alice, "calm", "one writer")
    await write(gateway.carol, "not hers", "text")
    await page.reload()
    await expect(figure(page, "Conflict rate")).to_have_text("25.0%")
    await expect(rows(page, "journal")).to_have_count(5)
    await expect(page.locator("#chart rect.conflicts")).to_have_count(1)
    await expect(rows(page, "journal").nth(2)).to_contain_text("stale against alice")
    forbidden = await cells(rows(page, "journal").first)
    assert (forbidden[1], forbidden[5]) == ("forbidden", "not hers") and forbidden[6]
    assert await cells(rows(page, "keys")) == ["plan", "1", "33.3%"]
    assert await cells(rows(page, "pairs")) == ["bob", "alice", "1"]
    alice, bob, _, quiet = [await cells(rows(page, "principals").nth(n)) for n in range(4)]
    assert (alice[:7], bob[:7]) == (["alice", "", *"33000"], ["bob", "", *"10010"])
    assert bob[7] != bob[8] == quiet[7] == quiet[8]
    assert quiet[1] == "quiet in this period"

    await page.locator("#chart rect.conflicts").click(force=True)
    await expect(page).to_have_url(re.compile("from=.*to="))
    await expect(rows(page, "journal").filter(has_text="conflict")).to_be_in_viewport()
    await page.locator("#overview [name=to]").fill("2020-01-01T00:00")
    await button(page, "Filter").click()
    await expect(page.locator("#journal")).to_contain_text("From is later than To.")
    await page.goto(f"{gateway.admin_url}/#from=2020-01-01&to=2020-01-01T02:00:05+01:00")
    await expect(page.locator("#overview [name=from]")).to_have_value("2020-01-01T00:00")
    await expect(page.locator("#overview [name=to]")).to_have_value("2020-01-01T01:00:05")
    await expect(page.locator("#journal")).to_have_text("No entry matches.")

    await gateway.agent("agent0").call("read_note", name="plan")
    await gateway.agent("agent1").call("no_such_tool")
    await refresh(page)
    for name in ("agent0", "agent1"):
        await expect(rows(page, "principals").filter(has_text=name)).to_contain_text(
            "1 turned away"
        )
    await rows(page, "principals").get_by_role("link", name="agent1").click()
    await expect(rows(page, "refusals")).to_contain_text("unknown tool")


async def test_a_refresh_takes_no_focus_click_or_selection_away(serve, backend, page):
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

    await tab_to(page, "#journal a.key")
    latest = (await update(gateway.carol, "plan", "Monday")).revision
    await expect(rows(page, "journal")).to_have_count(4)
    await expect(rows(page, "journal").nth(1).locator("a.key")).to_be_focused()

    # The button is held down over a link while the rows that would move it arrive.
    await rows(page, "journal").first.locator("a.key").hover()
    await page.mouse.down()
    await write(gateway.carol, "other", "not in its history")
    for _ in range(2):
        async with page.expect_response(lambda response: "journal" in response.url) as asked:
            pass
        if len((await (await asked.value).json())["entries"]) == 5:
            break
    await page.mouse.up()
    await expect(steps(page)).to_have_count(4)
    await expect(steps(page).first).to_contain_text(latest)
    await expect(steps(page).last).to_contain_text("absent")

    await page.go_back()
    await expect(rows(page, "journal")).to_have_count(5)
    await rows(page, "journal").first.get_by_text("write_note").select_text()
    await write(gateway.carol, "third", "text")
    await refresh(page)
    await expect(page.get_by_text("Not refreshing where text is selected")).to_be_visible()
    assert await page.evaluate("() => String(getSelection())") == "write_note"
    await button(page, "Filter").click()
    await expect(rows(page, "journal")).to_have_count(6)
    await expect(page.locator("#held")).to_be_hidden()


async def test_filters_and_pages_live_in_the_address(serve, backend, page):
    gateway = await serve(backend.store())
    await clash(gateway.alice, gateway.bob)
    for number in range(53):
        await update(gateway.carol, "plan", f"{number}")
    await page.goto(gateway.admin_url)
    journal, outcome = rows(page, "journal"), page.get_by_role("combobox", name="Outcome")
    older = page.get_by_role("link", name="Older")
    await expect(journal).to_have_count(25)
    offered = set(await outcome.locator("option").all_inner_texts())
    assert offered == {"Any outcome", "changes", "merged", *OUTCOMES}
    await page.get_by_role("searchbox", name="Principal").fill("carol")
    await page.get_by_role("radio", name="6h").check()
    await expect(page).to_have_url(re.compile("since=6h"))
    await page.get_by_role("searchbox", name="Principal").press("Enter")
    await expect(page).to_have_url(re.compile("principal=carol"))
    await older.click()
    await expect(page.locator("#journal footer")).to_contain_text("Page 2")
    await is_where_it_was(older)
    second = await journal.all_inner_texts()
    key = journal.nth(20).locator("a.key")
    await key.click()
    await expect(steps(page)).to_have_count(25)
    await page.go_back()
    await is_where_it_was(key)
    await page.reload()
    await is_where_it_was(key)
    await older.click()
    await expect(journal).to_have_count(3)
    third = await journal.all_inner_texts()
    await page.reload()
    await expect(journal).to_have_text(third, use_inner_text=True)
    tab = await page.context.new_page()
    await tab.goto(page.url)
    await expect(rows(tab, "journal")).to_have_text(third, use_inner_text=True)
    await tab.get_by_role("link", name="Newer").click()
    await expect(rows(tab, "journal")).to_have_text(second, use_inner_text=True)
    await tab.close()
    await page.go_back()
    await expect(journal).to_have_text(second, use_inner_text=True)
    await button(page, "Clear").click()
    await expect(page.locator("#journal footer")).to_contain_text("Newest entries")
    await outcome.select_option("conflict")
    await expect(journal).to_have_count(1)

    for _ in range(2):  # A history that is opened again starts at its newest entry.
        await journal.locator("a.key").click()
        await expect(page.locator("#history footer")).to_contain_text("Newest entries")
        await older.click()
        await expect(page.locator("#history footer")).to_contain_text("Page 2")
        await page.get_by_role("combobox", name="Outcome").select_option("conflict")
        await expect(steps(page)).to_have_count(1)
        await expect(page.locator("#item-facts")).to_contain_text("Last written by carol")
        await page.evaluate("() => history.go(-3)")
        await expect(journal).to_be_visible()

    await expect(figure(page, "Conflicts")).to_have_text("1")
    await button(page, "Pause").click()
    await expect(page.locator("#health")).to_have_text("paused: health unknown")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await clash(gateway.alice, gateway.bob)
    await page.wait_for_timeout(2500)
    assert not asked
    await button(page, "Continue").click()
    await expect(journal).to_have_count(2)


async def test_what_callers_choose_stays_text_can_be_typed_and_fits_a_phone(serve, backend, page):
    names = ["alice", MARKUP, "__proto__"]
    gateway = await serve(backend.store(), auth={"tokens": [token_entry(n) for n in names]})
    shown = {
        "": '""',
        '""': r'\u{22}"',
        MARKUP: MARKUP,
        "a\u202eb\n": r"a\u{202e}b\u{a}",
        "two  spaces ": r"two \u{20}spaces\u{20}",
        r"\u{41}": r"\u{5c}u{41}",
        "folder/" * 43 + "first.md": "folder/" * 43 + "first.md",
        "می\u200cروم 👩🏽\u200d💻 a\u200db": "می\u200cروم 👩🏽\u200d💻 a\\u{200d}b",
        "記" * 1000: "記" * 1000,
    }
    for key in shown:
        await clash(gateway.alice, gateway.agent(MARKUP), key)
    await gateway.agent("__proto__").call("write_note", name=1)
    await page.goto(gateway.admin_url)
    links = rows(page, "keys").locator("a")
    await expect(links).to_have_count(len(shown))
    assert set(await links.all_text_contents()) == set(shown.values())
    await expect(rows(page, "keys").filter(has_text="33.3%")).to_have_count(len(shown))
    assert (await cells(rows(page, "pairs")))[0] == MARKUP
    await expect(page.locator("#principals")).to_contain_text("__proto__")
    for panel in ("principals", "keys", "journal .rows"):  # Nothing is cut off at 1280 px.
        assert await page.locator(f"#{panel}").evaluate("(e) => e.scrollWidth <= e.clientWidth")
    await looks_right(page)
    for text in shown.values():
        await page.get_by_role("searchbox", name="Key").fill(text)
        await page.keyboard.press("Enter")
        await expect(rows(page, "journal").locator("a.key")).to_have_text([text] * 3)

    await page.set_viewport_size({"width": 390, "height": 700})
    await rows(page, "principals").first.scroll_into_view_if_needed()
    for cell in (0, 7, 8):
        await expect(rows(page, "principals").first.locator("td").nth(cell)).to_be_in_viewport(
            ratio=0.95
        )
    end_shows = (
        "(a) => a.getBoundingClientRect().right <= a.closest('td').getBoundingClientRect().right"
    )
    assert await links.filter(has_text="first.md").evaluate(end_shows)
    await links.filter(has_text="記").click()
    await expect(steps(page)).to_have_count(3)
    await looks_right(page)


async def test_it_shows_observe_mode_and_each_thing_that_is_down(
    serve, backend, page, redis_server
):
    gone = backend.store(url=f"{backend.url}/gone", prefix="gone_", policy="none")
    stores = {"team": backend.store(mode="observe"), "plain": gone}
    gateway = await serve(stores, ledger={"url": redis_server.url})
    await clash(gateway.alice, gateway.bob)
    async with Wire(int(gateway.admin_url.rpartition(":")[2])) as wire:
        await page.goto(f"http://127.0.0.1:{wire.port}/#store=teem")
        await expect(page.locator("#health")).to_have_text(re.compile("no such store|trouble"))
        await expect(page.locator("#store-notices")).to_contain_text("no store named teem")
        await page.get_by_role("combobox", name="Store").select_option("")
        await expect(page.locator("#figures")).to_contain_text("1 let through by observe mode")
        assert (await cells(rows(page, "principals").filter(has_text="bob")))[5] == "1"
        await page.get_by_role("combobox", name="Outcome").select_option("conflict")
        await expect(rows(page, "journal")).to_have_count(1)
        await expect(rows(page, "journal")).to_contain_text("would be refused stale")
        await expect(rows(page, "stores")).to_contain_text(["observe", "plain proxy"])

        wire.cut()
        await page.get_by_role("combobox", name="Outcome").select_option("applied")
        await expect(rows(page, "journal")).to_have_count(0)
        await page.locator("#journal").scroll_into_view_if_needed()
        await expect(page.get_by_role("alert")).to_contain_text("The gateway does not answer.")
        await expect(page.get_by_role("alert")).to_be_in_viewport()
        await expect(page.locator("#health")).to_have_text("health unknown")
        await expect(page.locator("#stores")).not_to_contain_text("healthy")

        redis_server.kill()
        await backend.stop()
        await gateway.alice.request("tools/call", {"name": "gone_list_notes"})
        wire.mend()
        await expect(page.get_by_role("alert")).to_contain_text("The ledger")
        await expect(page.locator("#health")).to_have_text("2 stores in trouble")
        await page.evaluate("() => scrollTo(0, 0)")
        await expect(page.get_by_text("plain: The store")).to_be_in_viewport()
        await page.locator("#health a").click()
        await expect(rows(page, "stores").get_by_text("store down").last).to_be_in_viewport()


async def test_dead_stores_are_counted_and_their_last_words_need_content(serve, backend, page):
    script = "read request; echo 'Error: no such folder' >&2; exit 1"
    dies = {"command": ["sh", "-c", script], "policy": "demo"}
    gone = {
        f"gone{n}": backend.store(url=f"{backend.url}/{n}", prefix=f"gone{n}_") for n in range(5)
    }
    await backend.stop()
    gateway = await serve({"dies": dies} | gone)
    notices = page.locator("#store-notices")
    await page.goto(gateway.admin_url)
    await expect(notices).to_contain_text("dies: The store exited with status 1.")
    await expect(notices).to_contain_text("and 3 more")
    await expect(page.locator("pre")).to_have_count(0)
    assert await gateway.status("/api/v1/last-words") == 401
    await page.goto(sign_in_link(gateway.admin_url, gateway.service.key))
    await expect(notices.locator("pre")).to_have_text("Error: no such folder")
