"""Signing in and out, in real Chromium."""

from aiohttp import web
from playwright.async_api import expect

from gateway.admin.rights import sign_in_link
from gateway.config.load import load
from tests.admin.console.browser import ADMIN, button, looks_right, refresh, rows
from tests.support.gateways import token, token_entry, write_config


async def sign_in(page, secret):
    await page.get_by_label("Operator's token").fill(secret)
    await page.keyboard.press("Enter")


async def test_a_token_signs_in_every_tab_until_one_signs_out(serve, backend, page):
    gateway = await serve(backend.store(), admin=ADMIN)
    await page.goto(f"{gateway.admin_url}/#since=1h")
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    await expect(page.get_by_role("alert")).to_have_count(0)
    await sign_in(page, token("alice"))
    await expect(page.get_by_role("alert")).to_contain_text("is not in admin.tokens")
    await sign_in(page, "記")
    await expect(page.get_by_role("alert")).to_contain_text("This is no token")
    await looks_right(page)
    await sign_in(page, f" {token('ops')} ")
    await expect(page.locator("#health")).to_have_text("1 store healthy")
    await expect(page).to_have_url(f"{gateway.admin_url}/#since=1h")

    other, away = [await page.context.new_page() for _ in range(2)]
    for tab in (other, away):
        await tab.goto(gateway.admin_url)
        await expect(tab.locator("#operator")).to_contain_text("ops")
    await away.goto(f"{gateway.admin_url}/console/icon.svg")
    await button(other, "Sign out").click()
    await expect(other.get_by_role("heading", name="Sign in")).to_be_visible()
    await away.go_back()
    for tab in (page, away):
        await expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()


async def test_a_link_signs_in_and_its_secret_goes_nowhere_else(
    serve, backend, page, aiohttp_server
):
    gateway, heard = await serve(backend.store()), []
    key = gateway.service.key
    page.on("request", lambda request: heard.append(request.url))
    await page.goto(gateway.admin_url)
    await expect(button(page, "Sign in")).to_be_visible()
    await page.goto(sign_in_link(gateway.admin_url, key))
    await expect(page.locator("#operator")).to_contain_text("system:")
    await expect(page).to_have_url(f"{gateway.admin_url}/")
    await page.goto(sign_in_link(gateway.admin_url, "an old key"))
    await expect(page.get_by_role("alert")).to_contain_text("The link did not sign in.")
    await button(page, "Back to the console").click()
    await expect(button(page, "Sign out")).to_be_visible()

    async def neighbour(request):
        heard.append(str(request.headers))
        return web.Response(text="<title>Another port</title>", content_type="text/html")

    app = web.Application()
    app.router.add_get("/", neighbour)
    await page.goto(str((await aiohttp_server(app)).make_url("/")))
    heard.append(await page.evaluate("() => JSON.stringify([localStorage, sessionStorage])"))
    assert not [each for each in heard if key in each]
    assert not await page.context.cookies()


async def test_a_token_that_is_withdrawn_shows_an_agents_and_an_operators(serve, backend, page):
    gateway = await serve(store := backend.store(history={}), admin=ADMIN)
    await page.goto(gateway.admin_url.replace("//", f"//me:{token('ops')}@"))
    await expect(page.locator("#health")).to_have_text("1 store healthy")

    async def reload(agent="alice", **settings):
        auth = {"tokens": [token_entry(agent)]}
        config = write_config(gateway.config, {"team": store}, auth=auth, **settings)
        await gateway.service.runtime.apply(load(config))

    await gateway.bob.call("write_note", name="plan", text="Friday")
    await reload(admin=ADMIN)
    for agent in (gateway.bob, gateway.bob, gateway.agent(None)):
        assert (await agent.call("list_notes")).status == 401
    await refresh(page)
    await expect(rows(page, "turned-away")).to_contain_text(["not known", "bob"])
    await expect(rows(page, "turned-away").last.locator("td").last).to_have_text("2")
    bob = rows(page, "principals").filter(has_text="bob")
    await expect(bob).to_contain_text("token refused")
    await reload("bob", admin=ADMIN)
    await gateway.bob.call("write_note", name="again", text="Tuesday")
    await refresh(page)
    await expect(bob).not_to_contain_text("token refused")

    await rows(page, "journal").get_by_role("link", name="plan").click()
    await expect(page.locator("#holds")).to_contain_text("Friday")
    await expect(button(page, "Undo")).to_be_visible()
    await reload(admin=ADMIN | {"tokens": [token_entry("ops")]})
    await refresh(page)
    await expect(page.locator("#holds")).to_contain_text("takes a token with the right content")
    await expect(page.locator("#history li")).to_have_count(1)
    await expect(page.locator("pre").or_(button(page, "Undo"))).to_have_count(0)

    await reload(admin=ADMIN | {"tokens": [token_entry("another")]})
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    await expect(page.get_by_role("alert")).to_be_visible()
    await expect(page.locator("#console :is(li, tbody tr)")).to_have_count(0)

    await reload(admin=ADMIN)
    await page.reload()
    await expect(button(page, "Sign out")).to_be_visible()
    await page.get_by_role("link", name="team", exact=True).click()
    await expect(page.locator("#memory-list")).to_contain_text("2 items")
    del store["history"]
    await reload(admin=ADMIN)
    await refresh(page)
    await expect(page.locator("#memory-list")).to_contain_text("keeps no content")
    await reload()  # As after a restart: the token is unknown, and viewing needs none.
    await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    await expect(button(page, "Sign out")).to_have_count(0)
