// A server of its own and a Chromium tab for each test. Any console, script or CSP error fails the test.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { chromium } from "playwright-core";
import { LAN_HOST, SEED, Server } from "./server.js";
import { PATIENCE_MS, eventually } from "./waiting.js";

export { DID, SEED } from "./server.js";
export { eventually, range } from "./waiting.js";

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 844 };

export const NARROW = { width: 320, height: 640 };
export const PRIVATE = { CHAT_REQUIRE_TOKEN: "1" };
/** How late each reply is in an everyday scenario. */
const LATE_MS = Number(process.env.LATE_MS ?? 300);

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
    /** Names what is too wide for the screen, or scrolls sideways. */
    overflowing: () =>
      page.evaluate(() =>
        [...document.querySelectorAll("html, main *")]
          .filter((element) => {
            const scrolls = element.scrollWidth > element.clientWidth && getComputedStyle(element).overflowX === "auto";
            return scrolls || element.getBoundingClientRect().right > innerWidth + 1;
          })
          .map((element) => element.id || element.className),
      ),
    /** Records every text that an element has from now on, however briefly. It returns the function that gives them. */
    recordTexts: async (selector) => {
      const seen = await page.locator(selector).evaluateHandle((element) => {
        const texts = new Set([element.textContent]);
        const observer = new MutationObserver(() => texts.add(element.textContent));
        observer.observe(element, { subtree: true, childList: true, characterData: true });
        return texts;
      });
      return () => seen.evaluate((texts) => [...texts]);
    },
    addAuthenticator: async (options) => {
      const session = await page.context().newCDPSession(page);
      await session.send("WebAuthn.enable");
      const base = { protocol: "ctap2", ctap2Version: "ctap2_1", transport: "internal" };
      const abilities = { hasResidentKey: true, hasUserVerification: true, isUserVerified: true };
      await session.send("WebAuthn.addVirtualAuthenticator", { options: { ...base, ...abilities, ...options } });
    },
    hash: () => new URL(page.url()).hash,
    /** Opens a view, and waits until its stream is open. */
    openLive: async (hash) => {
      await page.goto(`${server.url}/humans${hash}`);
      await page.locator('.state:is([data-state="Live"], [data-state="Slow"]):visible').waitFor();
    },
    /** Opens the page under a new token, whose name and options are `words`. */
    openAs: async (hash, ...words) => {
      const token = await server.newToken(...words);
      await page.goto(`${server.url}/t/${token}/humans${hash}`);
      return token;
    },
    /** Another tab of the same browser. */
    newTab: async () => tabOf(await page.context().newPage(), server),
    /** Signs in on the view for that, which must be on show. It returns the DID. */
    signIn: async (seed = SEED) => {
      await page.getByLabel("Seed", { exact: true }).fill(seed);
      await press("Enter");
      await eventually(() => page.locator("#key-lead").textContent(), /^Signed in/);
      return page.locator("#key-did").textContent();
    },
    send: async (text) => {
      await page.locator("#composer-text").fill(text);
      await page.locator("#composer-send:enabled").waitFor();
      await press("Enter");
    },
  };
}

/**
 * Declares a test. `settings` go to the server, `delayMs` to the link, and the other options to the browser context.
 * `failures` matches the requests that the test makes fail, which Chromium always logs.
 */
export function scenario(name, options, body) {
  const { settings, delayMs = 0, failures, hasDefaultLimits, ...contextOptions } = options;
  test(name, async (t) => {
    const permissions = ["clipboard-read", "clipboard-write"];
    const context = await browser.newContext({ viewport: DESKTOP, permissions, ...contextOptions });
    t.after(() => context.close());
    const server = await Server.for(t, settings, hasDefaultLimits);
    if (hasDefaultLimits) await server.addToken();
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

    await body(tabOf(await context.newPage(), server), t);

    assert.deepEqual(errors, []);
    const isForeign = (url) => ![server.url, server.lanUrl].some((origin) => url.startsWith(`${origin}/`));
    assert.deepEqual(urls.filter(isForeign), []);
  });
}

/**
 * A scenario as a new user meets it: every reply is late, and the page has the public's default budgets and waiter
 * slots. The agents have a token, so that setting the scene spends none of those.
 */
export function everyday(name, options, body) {
  scenario(name, { delayMs: LATE_MS, hasDefaultLimits: true, ...options }, body);
}
