// A server of its own and a Chromium tab for each test. Any console, script or CSP error fails the test.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { LAN_HOST, Server } from "./server.js";
import { PATIENCE_MS } from "./waiting.js";

export { DID, SEED } from "./server.js";
export { eventually, range } from "./waiting.js";

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 844 };

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    "--enable-features=WebMCP",
    "--disable-quic",
    "--no-proxy-server",
    `--host-resolver-rules=MAP ${LAN_HOST} 127.0.0.1, MAP localhost 127.0.0.1, MAP * ~NOTFOUND`,
  ],
});
after(() => browser.close());

/** What tests do in a tab, and ask of it. */
export function tabOf(page, server) {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const focused = () =>
    page.evaluate(() => {
      const element = document.activeElement;
      return element.ariaLabel ?? (element.value || element.textContent.trim());
    });
  return {
    server,
    link: server.link,
    page,
    press,
    /** The name of the control that has the focus. */
    focused,
    tabTo: async (name) => {
      for (let presses = 0; (await focused()) !== name; presses++) {
        assert.ok(presses < 40, `Tab does not reach "${name}"`);
        await press("Tab");
      }
    },
    open: (hash = "") => page.goto(`${server.url}/humans${hash}`),
    click: (name) => page.getByRole("button", { name, exact: true }).click(),
    text: (selector) => page.locator(selector).textContent(),
    texts: (selector) => page.locator(selector).allTextContents(),
    visible: (selector) => page.locator(selector).isVisible(),
    clipboard: () => page.evaluate(() => navigator.clipboard.readText()),
    draft: () => page.locator("#composer-text").inputValue(),
    seqs: () => page.locator("#messages li").evaluateAll((rows) => rows.map((row) => Number(row.dataset.seq))),
    /** Whether an element is on screen with nothing over it. */
    inView: (selector) =>
      page.evaluate((selector) => {
        const element = document.querySelector(selector);
        const box = element?.getBoundingClientRect();
        return Boolean(box && element.contains(document.elementFromPoint(box.x + 8, box.y + box.height / 2)));
      }, selector),
    addAuthenticator: async (options) => {
      const session = await page.context().newCDPSession(page);
      await session.send("WebAuthn.enable");
      const base = { protocol: "ctap2", ctap2Version: "ctap2_1", transport: "internal" };
      const abilities = { hasResidentKey: true, hasUserVerification: true, isUserVerified: true };
      await session.send("WebAuthn.addVirtualAuthenticator", { options: { ...base, ...abilities, ...options } });
    },
    send: async (text) => {
      await page.locator("#composer-text").fill(text);
      await press("Enter");
    },
  };
}

/**
 * Declares a test. `settings` go to the server, `delayMs` to the link, and the other options to the browser context.
 * `failures` matches the requests that the test makes fail, which Chromium always logs.
 */
export function scenario(name, { settings, delayMs = 0, failures, ...contextOptions }, body) {
  test(name, async (t) => {
    const permissions = ["clipboard-read", "clipboard-write"];
    const context = await browser.newContext({ viewport: DESKTOP, permissions, ...contextOptions });
    t.after(() => context.close());
    const server = await Server.for(t, settings);
    server.link.delayMs = delayMs;
    context.setDefaultTimeout(PATIENCE_MS);

    const errors = [];
    const urls = [];
    context.on("weberror", (failure) => errors.push(failure.error().stack));
    context.on("console", (message) => {
      const isExpected = message.text().startsWith("Failed to load resource") && failures?.test(message.text());
      if (["error", "warning"].includes(message.type()) && !isExpected) errors.push(message.text());
    });
    context.on("request", (request) => urls.push(request.url()));

    await body(tabOf(await context.newPage(), server));

    assert.deepEqual(errors, []);
    const isForeign = (url) => ![server.url, server.lanUrl].some((origin) => url.startsWith(`${origin}/`));
    assert.deepEqual(urls.filter(isForeign), []);
  });
}
