// What the page costs the server, and how it comes back from trouble.

import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { eventually, range, scenario } from "./harness.js";

const DEFAULT_READS_PER_MINUTE = 120;

/** Playwright keeps every tab visible, so this gives the page what a browser would. */
function setHidden(page, hidden) {
  return page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
  }, hidden);
}

scenario("a lost connection shows in words and heals", { failures: /net::ERR/ }, async (tab) => {
  const { server, page, open, send, text, texts, seqs } = tab;
  await server.fill("lobby", 1, 2);
  await open("#r/lobby");
  await eventually(seqs, [1, 2]);
  await server.stop();
  await eventually(() => text("#trouble"), /No connection to the server\.\s+Trying again/);
  await send("typed while it was down");
  await eventually(() => text("#composer-problem"), /Not sent yet\. No connection/);

  await server.start();
  await eventually(() => texts("#messages .text"), ["message 1", "message 2", "typed while it was down"]);
  await eventually(() => text("#room-state"), "Live");
  assert.equal(await page.locator("#trouble").isVisible(), false);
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
  const { server, page, open, text, seqs } = tab;
  await server.fill("lobby", 1, 1);
  await page.route("**/r/lobby?*", (route) => route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" }));
  await open("#r/lobby");
  await eventually(() => text("#trouble-text"), "Reading failed: 502 from a proxy in front of the server.");
  await page.unrouteAll();
  await eventually(seqs, [1]);
});

scenario(
  "a spent read budget shows in words and heals",
  { settings: { CHAT_RATE_READ: "6" }, failures: /429/ },
  async (tab) => {
    const { server, open, text, seqs } = tab;
    await server.fill("lobby", 1, 1);
    await eventually(async () => (await fetch(`${server.url}/rooms`)).status, 429);
    await open("#r/lobby");
    await eventually(() => text("#trouble"), /Rate limited.*\s+Trying again in \d+s/);
    await eventually(seqs, [1]);
  },
);

scenario("with no waiter slot, messages still come", { settings: { CHAT_MAX_WAITERS_PER_IP: "0" } }, async (tab) => {
  await tab.open("#r/lobby");
  await eventually(() => tab.text("#room-state"), "Polling");
  await tab.server.fill("lobby", 1, 1);
  await eventually(tab.seqs, [1]);
});

scenario("a hidden tab hangs up, asks for nothing, and catches up when shown", {}, async (tab) => {
  const { server, page, open, texts, seqs, requests } = tab;
  await server.fill("lobby", 1, 2);
  await open("#r/lobby");
  await eventually(() => requests.some((request) => request.url().includes("wait=")));
  await setHidden(page, true);
  await eventually(() => requests.some((request) => request.url().includes("wait=") && request.failure()));

  const sent = requests.length;
  await server.fill("lobby", 3, 5);
  // Longer than the gap between two listings of the rooms.
  await sleep(7000);
  assert.equal(requests.length, sent);
  assert.deepEqual(await seqs(), [1, 2]);

  await setHidden(page, false);
  await eventually(seqs, range(1, 5));
  assert.deepEqual(await texts(".first-unread :is(.divider, .text)"), ["New", "message 3"]);
});

scenario(
  "a busy room takes at most a sixth of the default read budget",
  { settings: { CHAT_RATE_READ: String(DEFAULT_READS_PER_MINUTE) } },
  async ({ server, open, seqs, requests }) => {
    await open("#r/busy");
    let head = 0;
    const chatter = async (ms) => {
      for (const end = Date.now() + ms; Date.now() < end; await sleep(25)) await server.fill("busy", ++head, head);
    };
    // The measured minute starts once the opening burst is spent.
    await eventually(async () => {
      await chatter(200);
      return requests.filter((request) => request.url().includes("wait=")).length > 5;
    });
    const start = Date.now();
    await chatter(60_000);
    const startTimes = requests.map((request) => request.timing().startTime - start);
    const reads = startTimes.filter((ms) => ms >= 0 && ms <= 60_000).length;
    console.log(`${reads} reads in a minute, for ${head} messages`);
    assert.ok(reads > 0 && reads <= DEFAULT_READS_PER_MINUTE / 6, `${reads} reads`);
    await eventually(async () => (await seqs()).at(-1), head);
  },
);
