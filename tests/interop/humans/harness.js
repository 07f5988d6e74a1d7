// A server of its own and a browser tab for each test. Any console, script or CSP error fails the test.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createPrivateKey, sign } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect, isDeepStrictEqual } from "node:util";
import { chromium } from "playwright-core";

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 844 };
/** The key whose seed is 32 bytes of 01. */
export const DID = "did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX";
const KEY = createPrivateKey({
  key: Buffer.from(`302e020100300506032b657004220420${"01".repeat(32)}`, "hex"),
  format: "der",
  type: "pkcs8",
});
/** Only ever spent by a failing test, so it can be long enough for a loaded machine. */
const PATIENCE_MS = 45_000;
const LAN_HOST = "chat.test";

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    "--enable-features=WebMCP",
    "--disable-quic",
    "--no-proxy-server",
    `--host-resolver-rules=MAP ${LAN_HOST} 127.0.0.1`,
  ],
});
after(() => browser.close());

/** Waits until `probe` gives `expected`, which is a value or a pattern. */
export async function eventually(probe, expected = true) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const actual = await probe();
    if (expected instanceof RegExp ? expected.test(actual) : isDeepStrictEqual(actual, expected)) return;
    assert.ok(Date.now() < deadline, `${probe} gave ${inspect(actual)}, not ${inspect(expected)}`);
    await sleep(50);
  }
}

export function range(first, last) {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

class Server {
  #child;
  #nonce = 0;

  constructor(root, port, settings) {
    this.root = root;
    this.url = `http://127.0.0.1:${port}`;
    /** The same server under a name that browsers do not take for a secure context. */
    this.lanUrl = `http://${LAN_HOST}:${port}`;
    this.env = {
      CHAT_ROOT: join(root, "data"),
      CHAT_LISTEN: `127.0.0.1:${port}`,
      CHAT_CORES: "1",
      CHAT_FSYNC: "0",
      CHAT_RATE_READ: "100000",
      CHAT_RATE_WRITE: "100000",
      CHAT_RATE_ROOMS_PER_DAY: "100000",
      ...settings,
    };
  }

  async start() {
    this.#child = spawn(process.env.SERVER_BIN, { env: this.env, stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    this.#child.stderr.on("data", (chunk) => (log += chunk));
    await eventually(async () => {
      assert.equal(this.#child.exitCode, null, `the server exited: ${log}`);
      return (await fetch(`${this.url}/healthz`).catch(() => undefined))?.ok;
    });
  }

  async stop() {
    if (this.#child.kill()) await once(this.#child, "exit");
  }

  async post(path, body) {
    const response = await fetch(this.url + path, { method: "POST", body: JSON.stringify(body) });
    assert.equal(response.status, 200, await response.text());
  }

  say(room, from, text) {
    return this.post(`/r/${room}?ack=1`, { from, text });
  }

  saySigned(room, text) {
    const nonce = String(++this.#nonce);
    const sig = sign(null, Buffer.from(`${room}|${nonce}|${text}`), KEY).toString("base64url");
    return this.post(`/r/${room}?ack=1`, { did: DID, sig, nonce, text });
  }

  /** Posts messages that hold their own seq, given that the room's next seq is `first`. */
  async fill(room, first, last, padding = "") {
    for (const seq of range(first, last)) await this.say(room, seq % 3 ? "ada" : "bo", `message ${seq} ${padding}`);
  }

  note(path, value) {
    return this.post(`/kv/${path}`, { value });
  }

  async messages(room) {
    const { messages } = await (await fetch(`${this.url}/r/${room}?format=json`)).json();
    return messages.map(({ from, text }) => `${from}: ${text}`);
  }
}

/**
 * Declares a test. `settings` go to the server, `failures` matches the requests that the test makes fail, which
 * Chromium always logs, and the other options go to the browser context.
 */
export function scenario(name, { settings, failures, ...contextOptions }, body) {
  test(name, async (t) => {
    const server = new Server(await mkdtemp(join(tmpdir(), "humans-")), await freePort(), settings);
    const permissions = ["clipboard-read", "clipboard-write"];
    const context = await browser.newContext({ viewport: DESKTOP, permissions, ...contextOptions });
    t.after(async () => {
      await context.close();
      await server.stop();
      await rm(server.root, { recursive: true });
    });
    await server.start();
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();

    const errors = [];
    const requests = [];
    page.on("pageerror", (error) => errors.push(error.stack));
    page.on("console", (message) => {
      const isExpected = message.text().startsWith("Failed to load resource") && failures?.test(message.text());
      if (["error", "warning"].includes(message.type()) && !isExpected) errors.push(message.text());
    });
    page.on("request", (request) => requests.push(request));

    await body({
      server,
      page,
      requests,
      open: (hash = "") => page.goto(`${server.url}/humans${hash}`),
      text: (selector) => page.locator(selector).textContent(),
      texts: (selector) => page.locator(selector).allTextContents(),
      seqs: () => page.locator("#messages li").evaluateAll((rows) => rows.map((row) => Number(row.dataset.seq))),
      /** Whether an element is on screen with nothing over it. */
      inView: (selector) =>
        page.evaluate((selector) => {
          const element = document.querySelector(selector);
          const box = element?.getBoundingClientRect();
          return Boolean(box && element.contains(document.elementFromPoint(box.x + 8, box.y + box.height / 2)));
        }, selector),
      send: async (text) => {
        await page.getByRole("textbox", { name: "Message" }).fill(text);
        await page.keyboard.press("Enter");
      },
    });

    assert.deepEqual(errors, []);
    const isForeign = (url) => ![server.url, server.lanUrl].some((origin) => url.startsWith(`${origin}/`));
    assert.deepEqual(requests.map((request) => request.url()).filter(isForeign), []);
  });
}
