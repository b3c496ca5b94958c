"""A visitor in Chromium, who keeps one page open throughout and uses its controls."""

import base64
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from tests.soak.callers import until_hang_up

_WAV_HEADER_BYTES = 44
_NOTE_ENDINGS = """
window.endings = [];
window.WebSocket = class extends WebSocket {
  constructor(...given) {
    super(...given);
    this.addEventListener("message", ({ data }) => {
      if (typeof data !== "string") return;
      const { type } = JSON.parse(data);
      if (type === "ended") endings.push("audio");
      if (type === "error") endings.push("error");
    });
  }
};
"""
_READ_CLIP = """async (link) => {
  const reader = new FileReader();
  reader.readAsDataURL(await (await fetch(link.href)).blob());
  await new Promise((resolve) => { reader.onload = resolve; });
  return reader.result.split(",")[1];
}"""


class Visitor:
    def __init__(self, page, devtools):
        self._page, self._devtools = page, devtools

    async def ask(self, server, call, audio):
        page, (model, voice, text, _) = self._page, call.script
        mode = "At once" if call.chance < 0.5 else "Token by token"
        await self._part("model").select_option(model)
        await self._part("voice").select_option(voice)
        await self._part("pronunciations").fill(f"soakseed = {call.seed}")
        await page.get_by_label("At once").check()  # or filling the text could speak it
        await self._part("text").fill(" " if call.kind == "bad input" else text)
        await page.get_by_label("As I type" if "silent" in call.kind else mode).check()
        await self._part("speak").click()
        clip, error = page.locator(".wb-clip a").first, page.locator(".wb-status.error")
        ending = page.locator(".wb-clip:visible, .wb-status.error").first.wait_for()
        has_left = await until_hang_up(server, call, ending)
        if has_left:
            await self._part("stop").dispatch_event("click")
        call.endings += await page.evaluate("endings.splice(0)") or (["left"] if has_left else [])
        if await error.count():
            call.error = await error.inner_text()
        if await clip.is_visible():
            audio += base64.b64decode(await clip.evaluate(_READ_CLIP))[_WAV_HEADER_BYTES:]

    async def heap_mib(self):
        await self._devtools.send("HeapProfiler.collectGarbage")
        usage = await self._devtools.send("Runtime.getHeapUsage")
        # Audio is in buffers, and the DOM is the embedder's. Both lie outside the heap proper.
        parts = ("usedSize", "backingStorageSize", "embedderHeapUsedSize")
        return sum(usage.get(part, 0) for part in parts) / 2**20

    def _part(self, name):
        return self._page.locator(f"[data-ref={name}]")


@asynccontextmanager
async def visiting(server, results):
    found = map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])
    if not (path := next(filter(None, found), None)):
        raise RuntimeError("the soak needs Chromium on the PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path)
        page = await browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(150_000)
        page.on("pageerror", lambda error: results.crashes.append(f"The page threw: {error}"))
        await page.add_init_script(_NOTE_ENDINGS)
        await page.goto(f"http://{server.address}/")
        await page.locator("[data-ref=speak]:enabled").wait_for()
        await page.get_by_role("button", name="Pronunciations").click()
        yield Visitor(page, await page.context.new_cdp_session(page))
