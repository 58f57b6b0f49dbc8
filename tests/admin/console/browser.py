"""Reads the console as an operator would."""

import pytest
from playwright.async_api import expect

from tests.support.gateways import token_entry
from tests.support.processes import free_port

TOKENS = [
    token_entry("viewer"),
    token_entry("reader", may=["content"]),
    token_entry("ops", may=["content", "operate"]),
]
ADMIN = {"listen": "127.0.0.1:0", "tokens": TOKENS}
ALONE, REPLICATED = "SQLite", "two Redis replicas with JWTs"
MARKUP = '<img src=x onerror="document.title=1">&amp; #a=b%41+'

# Each of these would start a process of its own for every test.
UNUSED = [
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "InitialWebUI", "WebUIReloadButton"),
    *("PreloadTopChromeWebUI", "OptimizationGuideOnDeviceModel", "OptimizationHints"),
    *("SpareRendererForSitePerProcess", "RenderDocument", "PaintHolding", "MediaRouter"),
]
FLAGS = [
    *("--headless", "--no-sandbox", "--disable-gpu", "--disable-software-rasterizer"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-extensions", "--disable-default-apps", "--hide-scrollbars"),
    *("--disable-back-forward-cache", "--disable-background-timer-throttling", "--no-first-run"),
    *("--disable-renderer-backgrounding", "--disable-field-trial-config"),
    f"--disable-features={','.join(UNUSED)}",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

# The lowest contrast, as WCAG defines it, of any text against all that lies behind it.
CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const known = {};
  const light = (colours) => (known[colours] ??= paint(colours));
  const paint = (colours) => {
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


def start_chromium(processes, profile):
    """Returns the address at which Playwright connects to it."""
    port = free_port()
    own = f"--remote-debugging-port={port}", f"--user-data-dir={profile}"
    processes.start("chromium", *FLAGS, *own, "--no-startup-window", port=port)
    return f"http://127.0.0.1:{port}"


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


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def said(page):
    return page.locator("#revert-status")


async def refresh(page):
    """Have the console ask again at once, as when its tab comes back, and not in 2 s."""
    await page.evaluate("() => document.dispatchEvent(new Event('visibilitychange'))")


async def looks_right(page):
    """Legible in both schemes, no wider than a small phone, and with no text taken for markup."""
    for scheme, behind in (("light", "rgb(245, 246, 248)"), ("dark", "rgb(15, 18, 23)")):
        await page.emulate_media(color_scheme=scheme)
        await expect(page.locator("body")).to_have_css("background-color", behind)
        assert await page.evaluate(CONTRAST) >= 4.5
    size = page.viewport_size
    for width in (320, 360, 390, 700):
        await page.set_viewport_size({"width": width, "height": 700})
        assert await page.evaluate("() => document.documentElement.scrollWidth") == width
    await page.set_viewport_size(size)
    await expect(page.locator("#console img, dialog img")).to_have_count(0)
    assert await page.title() == "coherence-gateway"
