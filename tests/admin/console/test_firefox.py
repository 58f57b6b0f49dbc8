"""The main steps in real Firefox, on a real memory server. Marionette drives it."""

import asyncio
import json

import pytest
from marionette_driver import By, Wait, errors
from marionette_driver.marionette import Marionette

from gateway.operations.scan.scan_now import scan_now
from tests.support.gateways import server_memory
from tests.support.operator import correct, entity, graph
from tests.support.processes import Processes, free_port

# With no names resolved and no proxy, it can reach only the addresses that it is given.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.newtabpage.enabled": False,
    "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


class Firefox:
    """Marionette blocks, so it runs in a thread while the gateway answers in this one."""

    def __init__(self, driver):
        self._driver = driver

    async def _until(self, step, what):
        changing = (errors.NoSuchElementException, errors.StaleElementException)
        changing += (
            errors.ElementNotInteractableException,
            errors.ElementClickInterceptedException,
        )
        wait = Wait(self._driver, timeout=30, interval=0.05, ignored_exceptions=changing)
        await asyncio.to_thread(wait.until, step, message=what)

    async def open(self, url):
        await asyncio.to_thread(self._driver.navigate, url)

    async def shows(self, selector, text):
        await self._until(lambda d: text in d.find_element(By.CSS_SELECTOR, selector).text, text)

    async def press(self, label):
        path = f"//*[self::a or self::button][not(@disabled)][normalize-space()='{label}']"

        def click(driver):
            shown = [each for each in driver.find_elements(By.XPATH, path) if each.is_displayed()]
            return shown and not shown[0].click()

        await self._until(click, label)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    port, profile = free_port(), tmp_path_factory.mktemp("firefox")
    preferences = PREFERENCES | {"marionette.port": port}
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(v)});" for name, v in preferences.items())
    (profile / "user.js").write_text("\n".join(lines))
    with Processes() as started:
        flags = "--headless", "--marionette", "--no-remote", "--profile", profile
        started.start("firefox-esr", *flags, port=port, env={"HOME": profile})
        driver = Marionette("127.0.0.1", port=port)
        driver.start_session({"acceptInsecureCerts": True})
        yield Firefox(driver)
        driver.delete_session()


async def test_a_write_is_approved_an_agent_reverted_and_a_loss_brought_back(
    deploy, firefox, tmp_path
):
    memory = tmp_path / "memory.jsonl"
    memory.write_text(json.dumps(entity("Ada", "was there") | {"type": "entity"}))
    history = {"scan": "1h", "reads": "1d"}
    store = server_memory(tmp_path, history=history, review=[{"who": ["carol"]}], shared=True)
    site = await deploy(None, store)
    runtime = site.replicas[0].service.runtime
    await scan_now(runtime, "team", accept_loss=False, quotes=True)

    def adding(fact):
        return {"observations": [{"entityName": "Ada", "contents": [fact]}]}

    await correct(site.agent("bob"), ["Ada"], "add_observations", **adding("a rumour"))
    assert (
        await site.agent("carol").call("add_observations", **adding("a fact"))
    ).outcome == "held"

    await firefox.open(site.link)
    await firefox.shows("#principals", "bob")
    await firefox.press("Review 1")
    await firefox.shows("#queue .diff .good", "a fact")
    await firefox.press("Approve…")
    await firefox.press("Approve 1 write")
    await firefox.shows("#queue", "Approved and written.")

    await firefox.press("Memory")
    await firefox.press("Ada")
    await firefox.shows(".blame", "before the gateway")
    await firefox.shows(".blame dd:last-child", "a fact")
    await firefox.shows("#readers", "bob")
    await firefox.press("bob")
    await firefox.press("Suspend")
    await firefox.shows("#principal-notices", "Suspended by ops")
    await firefox.press("Revert…")
    await firefox.shows("#revert .later", "carol")
    await firefox.press("Put back 1 item")
    await firefox.press("This result has a page of its own")
    await firefox.shows("#result-standing", "1 item put back.")
    mended = {"Ada": ("person", ["a fact", "was there"])}, []
    assert graph(tmp_path) == mended

    memory.write_text("")
    await scan_now(runtime, "team", accept_loss=False, quotes=True)
    await firefox.press("Bring it all back…")
    await firefox.press("Put back 1 item")
    await firefox.shows("#revert-status", "1 item put back")
    assert graph(tmp_path) == mended
