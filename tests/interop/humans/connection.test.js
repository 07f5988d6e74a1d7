// What the page costs the server, and how it comes back from trouble.

import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, range, scenario } from "./support/harness.js";

const STREAMS = /^GET \/watch.*format=sse/;

/** Playwright keeps every tab visible, so this gives the page what a browser would. */
function setHidden(page, hidden) {
  return page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
  }, hidden);
}

scenario("a lost connection shows in words and heals", { failures: /net::ERR/ }, async (tab) => {
  const { server, open, send, text, texts, seqs, visible } = tab;
  await server.fill("lobby", 1, 2);
  await open("#r/lobby");
  await eventually(seqs, [1, 2]);
  await server.stop();
  await eventually(() => text("#trouble"), /No connection to the server\.\s+Trying again/);
  await send("typed while it was down");
  await eventually(() => text(".pending-state"), /^Not confirmed\. No connection/);

  await server.start();
  await eventually(() => texts("#log .text"), ["message 1", "message 2", "typed while it was down"]);
  await eventually(() => text("#room-state"), "Live");
  await eventually(() => visible("#trouble"), false);
});

scenario("a frozen server shows before any request has timed out", {}, async ({ server, link, open, text }) => {
  await open("#r/lobby");
  await eventually(() => text("#room-state"), "Live");
  server.freeze();
  await eventually(() => text("#trouble-text"), "The server is not answering.");
  assert.equal(await text("#room-state"), "Waiting");
  assert.ok(link.matching(/healthz/).at(-1).isOpen);
  server.thaw();
  await eventually(() => text("#room-state"), "Live");
  assert.equal(link.matching(STREAMS).length, 1);
});

scenario("a server that lost its data is followed from its new start", { failures: /net::ERR/ }, async (tab) => {
  const { server, open, text, texts, seqs } = tab;
  await server.fill("lobby", 1, 5);
  await open("#r/lobby");
  await eventually(seqs, range(1, 5));
  await server.stop();
  await rm(server.env.CHAT_ROOT, { recursive: true });
  await server.start();
  await server.say("lobby", "ada", "a new start");
  await eventually(() => texts("#messages .text"), ["a new start"]);
  assert.match(await text("#room-notice"), /started afresh/);
});

scenario("a proxy's error page is named and not shown", { failures: /502/ }, async (tab) => {
  const { server, link, open, text, seqs } = tab;
  await server.fill("lobby", 1, 1);
  const mend = link.answer(/\/r\/lobby/, 502, "<h1>Bad Gateway</h1>");
  await open("#r/lobby");
  await eventually(() => text("#trouble-text"), "A proxy in front of the server answered in its place.");
  mend();
  await eventually(seqs, [1]);
});

scenario(
  "a spent read budget shows in words and heals",
  { settings: { CHAT_RATE_READ: "20" }, failures: /429/ },
  async ({ server, open, text, seqs }) => {
    await server.fill("lobby", 1, 1);
    const spend = async () => {
      while ((await server.fetch("/rooms")).ok);
    };
    await spend();
    await open("#r/lobby");
    await eventually(async () => {
      await spend();
      return text("#trouble");
    }, /more often than the server allows\.\s+Trying again in \d+s/);
    await eventually(seqs, [1]);
  },
);

scenario(
  "with no waiter slot, messages still come",
  { settings: { CHAT_MAX_WAITERS_PER_IP: "0" }, failures: /429/ },
  async (tab) => {
    await tab.open("#r/lobby");
    await eventually(() => tab.text("#room-state"), "Polling");
    await tab.server.fill("lobby", 1, 1);
    await eventually(tab.seqs, [1]);
  },
);

scenario("a hidden tab hangs up, asks for nothing, and counts what it missed", {}, async (tab) => {
  const { server, page, link, open, send, text, texts, seqs, inView } = tab;
  const hideAndFill = async (first, last) => {
    await eventually(() => text("#room-state"), "Live");
    await setHidden(page, true);
    await eventually(() => link.requests.some(({ isOpen }) => isOpen), false);
    await server.fill("lobby", first, last);
  };
  await server.fill("lobby", 1, 40);
  await open("#r/lobby");
  await hideAndFill(41, 40);
  await setHidden(page, false);
  await eventually(() => text("#room-state"), "Live");
  await send("my own");
  await eventually(seqs, range(1, 41));
  assert.deepEqual(await texts(".first-unread"), []);

  await hideAndFill(42, 141);
  const sent = link.requests.length;
  // Longer than the gap between two of any of the page's regular requests.
  await sleep(4500);
  assert.equal(link.requests.length, sent);
  await setHidden(page, false);
  await eventually(() => texts(".first-unread :is(.divider, .text)"), ["100 new messages", "message 42"]);
  assert.ok(await inView(".first-unread .text"));
  assert.equal(await text("#jump-text"), "100 new messages");
});

scenario(
  "a busy room is live on one stream, and a message costs no read",
  { settings: { CHAT_RATE_READ: "120" } },
  async ({ server, link, open, text, seqs }) => {
    await open("#r/busy");
    await eventually(() => text("#room-state"), "Live");
    for (const seq of range(1, 30)) {
      await server.fill("busy", seq, seq);
      await eventually(seqs, range(1, seq));
    }
    assert.equal(link.matching(STREAMS).length, 1);
    // The opening read, and on a slow machine a few checks for removed messages.
    assert.ok(link.matching(/^GET \/r\//).length <= 4);
  },
);

scenario(
  "under a token's prefix everything works, and no copied link holds the token",
  { settings: { CHAT_REQUIRE_TOKEN: "1" }, failures: /401|net::ERR/ },
  async ({ server, page, link, send, click, text, texts, clipboard }) => {
    const token = await server.addToken();
    await server.note("team/plan", "ship");
    await page.goto(`${server.url}/t/${token}/humans#key`);
    await click("Generate a key");
    await eventually(() => text("#key-lead"), /^Signed in/);
    await page.getByLabel("Find or create a room").fill("mb-team");
    await click("Create the room mb-team");
    await send("hello");
    await eventually(() => texts("#messages .text"), ["hello"]);
    await server.saySigned("mb-team", "welcome");
    await eventually(() => texts("#messages .text"), ["hello", "welcome"]);
    await click("Copy link to this room");
    await eventually(clipboard, `${server.url}/t/YOUR_TOKEN/humans#r/mb-team`);

    await page.goto(`${server.url}/t/${token}/humans#kv/team/plan`);
    await click("Edit");
    await page.getByLabel("Value").fill("wait");
    await click("Save");
    await eventually(() => server.value("team/plan"), "wait");
    assert.equal(await page.getByRole("link", { name: "Manual" }).getAttribute("href"), `/t/${token}/llms.txt`);
    assert.deepEqual(link.matching(new RegExp(`^\\w+ (?!/t/${token}/)`)), []);
    assert.ok(!(await page.evaluate(() => JSON.stringify(localStorage))).includes(token));

    await server.admin("token", "remove", "team");
    await eventually(() => text("#trouble-text"), /lacks a valid access token/);
  },
);
