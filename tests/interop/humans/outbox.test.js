// Nothing typed is lost or doubled, and each message shows its true state, whatever the link does.

import assert from "node:assert/strict";
import { PHONE, eventually, scenario, tabOf } from "./support/harness.js";

const POSTS = /^POST/;
/** How the outbox looks for a message whose reply was lost. */
const LOOK_UPS = /^GET \/r\/.*from=/;
const ALL_BUT_THE_PAGE = /^(?!GET \/humans)/;
const failures = /net::ERR/;

async function openLive({ open, text }, hash = "#r/lobby") {
  await open(hash);
  await eventually(() => text("#room-state"), "Live");
}

scenario("messages typed during a slow post stay apart and in order", { delayMs: 800 }, async (tab) => {
  const { server, page, link, texts } = tab;
  await openLive(tab);
  const release = link.hold(POSTS);
  await page.locator("#composer-text").focus();
  await page.keyboard.type("first\nok\nok\nship it\n");
  // The stream has brought the first, which must not show twice while its reply is on the way.
  await eventually(() => texts("#messages .text"), ["first"]);
  assert.deepEqual(await texts("#log .text"), ["first", "ok", "ok", "ship it"]);
  assert.deepEqual(await texts(".pending-state"), Array(3).fill("Waiting to send."));
  release();
  await eventually(() => texts(".pending"), []);
  assert.deepEqual(await texts("#log .text"), ["first", "ok", "ok", "ship it"]);
  assert.deepEqual(await server.messages("lobby"), ["human: first", "human: ok", "human: ok", "human: ship it"]);
});

scenario("a reply that lands during Chinese input leaves the composition alone", {}, async (tab) => {
  const { server, page, link, send, texts, draft } = tab;
  await openLive(tab);
  const input = await page.context().newCDPSession(page);
  const release = link.hold(POSTS);
  await send("你好");
  await input.send("Input.imeSetComposition", { text: "shi", selectionStart: 3, selectionEnd: 3 });
  release();
  await eventually(() => page.evaluate(() => Object.keys(localStorage).some((key) => key.includes("outbox"))), false);
  await input.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 229 });
  await input.send("Input.insertText", { text: "世界" });
  assert.equal(await draft(), "世界");
  assert.deepEqual(await texts("#log .text"), ["你好"]);
  assert.deepEqual(await server.messages("lobby"), ["human: 你好"]);
});

scenario("a post whose reply is lost is not confirmed, and then stored once", { failures }, async (tab) => {
  const { server, link, send, text, texts } = tab;
  await openLive(tab);
  link.dropReply(POSTS);
  const release = link.hold(LOOK_UPS);
  await send("only once");
  await eventually(() => texts(".pending-state"), /^Not confirmed\./);
  assert.match(await text(".pending"), /Stop trying/);
  release();
  await eventually(() => texts(".pending"), []);
  assert.deepEqual(await server.messages("lobby"), ["human: only once"]);
});

scenario("a reply lost among 1,000 other messages ends in a question", { failures }, async (tab) => {
  const { server, link, send, click, texts } = tab;
  await openLive(tab);
  link.dropReply(POSTS);
  const unblock = link.block(LOOK_UPS);
  await send("only once");
  await eventually(() => server.messages("lobby"), ["human: only once"]);
  await server.fill("lobby", 2, 1002);
  unblock();
  await tab.page.reload();
  await eventually(() => texts(".pending-state"), /most likely arrived\. Send it again\?$/);
  await click("Discard");
  assert.equal(link.matching(POSTS).length, 1);
  assert.deepEqual(await server.messages("lobby", "from=human"), ["human: only once"]);
});

scenario("a post that never arrived is sent, however many others have", { failures }, async (tab) => {
  const { server, page, link, send, texts } = tab;
  await openLive(tab);
  const unblock = link.block(POSTS);
  await send("late");
  await eventually(() => texts(".pending-state"), /^Not confirmed\./);
  await server.fill("lobby", 1, 250);
  unblock();
  await page.reload();
  await eventually(() => server.messages("lobby", "from=human"), ["human: late"]);
});

scenario("posts made in an outage outlast a reload and another room", { viewport: PHONE, failures }, async (tab) => {
  const { server, page, link, open, send, click, text, texts } = tab;
  await openLive(tab);
  const unblock = link.block(ALL_BUT_THE_PAGE);
  for (const words of ["one", "never mind", "two"]) await send(words);
  await page.locator(".pending", { hasText: "never mind" }).getByRole("button", { name: "Discard" }).click();
  await open("#r/other");
  await page.reload();
  await send("three");
  await eventually(() => texts(".pending-state"), /^Waiting to send\. No connection/);
  assert.equal(await text("#unsent-text"), "2 messages of yours are still in the outbox.");
  await click("Open lobby");
  assert.deepEqual(await texts(".pending .text"), ["one", "two"]);

  unblock();
  await eventually(() => server.messages("lobby"), ["human: one", "human: two"]);
  await eventually(() => server.messages("other"), ["human: three"]);
  await eventually(() => texts("#unsent-text, .pending"), [""]);
});

scenario("two tabs that send one outbox store each message once", { delayMs: 150, failures }, async (tab) => {
  const { server, page, link, send } = tab;
  await openLive(tab);
  const unblock = link.block(POSTS);
  for (const words of ["one", "two", "three"]) await send(words);
  const other = tabOf(await page.context().newPage(), server);
  await openLive(other);
  assert.deepEqual(await other.texts(".pending .text"), ["one", "two", "three"]);
  unblock();
  await Promise.all([page, other.page].map((each) => each.evaluate(() => dispatchEvent(new Event("online")))));
  for (const { texts } of [tab, other]) await eventually(() => texts(".pending"), []);
  assert.deepEqual(await server.messages("lobby"), ["human: one", "human: two", "human: three"]);
});

scenario("a message that has waited for hours is not sent unasked", { failures }, async (tab) => {
  const { server, page, link, send, click, texts } = tab;
  await openLive(tab);
  const unblock = link.block(POSTS);
  await send("are you there?");
  await eventually(() => texts(".pending-state"), /^Not confirmed\./);
  await page.clock.setFixedTime(Date.now() + 2 * 3600_000);
  await page.reload();
  await eventually(() => texts(".pending-state"), ["Not sent. It has waited for over an hour."]);
  unblock();
  await click("Try again");
  await eventually(() => server.messages("lobby"), ["human: are you there?"]);
});

scenario(
  "a rate-limited post goes out by itself",
  { settings: { CHAT_RATE_WRITE: "20" }, failures: /429/ },
  async (tab) => {
    const { server, link, send, texts } = tab;
    await openLive(tab);
    // The budget refills, so it is emptied again until the page has met the refusal.
    await eventually(async () => {
      while ((await server.fetch("/kv/spent/budget/set/1")).ok);
      if ((await texts(".pending")).length === 0) await send("worth the wait");
      return texts(".pending-state");
    }, /^Waiting to send\. You are writing faster than the server allows\. It will go by itself\.$/);
    await eventually(() => texts(".pending"), []);
    const ids = new Set(link.matching(POSTS).map(({ body }) => JSON.parse(body).id));
    assert.equal((await server.messages("lobby")).length, ids.size);
  },
);

scenario("posting works where the browser stores nothing", {}, async (tab) => {
  await tab.page.addInitScript(() => {
    Object.defineProperty(window, "localStorage", {
      get() {
        throw new DOMException("blocked", "SecurityError");
      },
    });
  });
  await openLive(tab);
  await tab.send("hello");
  await eventually(() => tab.texts("#messages .text, .pending"), ["hello"]);
});
