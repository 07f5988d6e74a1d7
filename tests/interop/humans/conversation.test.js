// Reading a room: live messages, scrolling through the ring, and permalinks.

import assert from "node:assert/strict";
import { DID, PHONE, eventually, range, scenario } from "./support/harness.js";

const row = (seq) => `[data-seq="${seq}"] .text`;
const scrollTo = (page, top) => page.locator("#log").evaluate((log, top) => (log.scrollTop = top), top);
const topOf = async (page, selector) => Math.round((await page.locator(selector).boundingBox()).y);

for (const [device, options] of Object.entries({ desktop: {}, phone: { viewport: PHONE } })) {
  scenario(`the first screen on a ${device} shows the newest message`, options, async ({ server, open, inView }) => {
    await server.say("quiet", "ada", "long ago");
    await server.fill("busy", 1, 120);
    await open();
    await eventually(() => inView(row(120)));
    assert.ok(await inView("#composer-text"));
  });
}

scenario("the stream delivers a message, with its time and kind of author", { timezoneId: "UTC" }, async (tab) => {
  const { server, page, open, text, texts } = tab;
  await open("#r/lobby");
  await eventually(() => text("#log-start"), /Nothing has been said/);
  await eventually(() => text("#room-state"), "Live");
  await server.say("lobby", "signed", "a nick");
  await server.saySigned("lobby", "a key");

  await eventually(() => texts("#messages .author"), ["~signed", "z6Mk…LfLX"]);
  assert.deepEqual(await texts("#messages li:has(.badge) .text"), ["a key"]);
  assert.equal(await page.locator(".signed .author").getAttribute("title"), DID);
  const { messages } = await server.json("/r/lobby?format=json");
  const times = messages.map(({ ts }) => ts.slice(11, 16));
  assert.deepEqual(await texts("#messages time"), times);
  await eventually(() => text("#announcer"), /z6Mk…LfLX: a key/);
});

scenario("scrolling reaches both ends without a hole, in 200 rows", {}, async ({ server, page, open, text, seqs }) => {
  await server.fill("long", 1, 600);
  await open("#r/long");
  await eventually(seqs, range(521, 600));
  for (const [top, end] of [
    [0, 1],
    [1e6, 600],
  ]) {
    await eventually(async () => {
      await scrollTo(page, top);
      const shown = await seqs();
      assert.ok(shown.length <= 200);
      assert.deepEqual(shown, range(shown[0], shown.at(-1)));
      return shown.includes(end);
    });
    if (end === 1) assert.equal(await text("#log-start"), "This is the start of long.");
  }
  await server.fill("long", 601, 603);
  await eventually(seqs, range(404, 603));
});

scenario("neither older nor newer messages move what is being read", {}, async (tab) => {
  const { server, page, open, text, seqs, inView } = tab;
  await server.fill("long", 1, 300);
  await open("#r/long");
  await eventually(seqs, range(221, 300));
  const topOfRow = await page.locator(row(224)).evaluate((element) => {
    document.querySelector("#log").scrollTop = 0;
    return element.getBoundingClientRect().top;
  });
  const hasMoved = async () => Math.abs((await page.locator(row(224)).boundingBox()).y - topOfRow) > 2;
  await eventually(seqs, range(141, 300));
  assert.equal(await hasMoved(), false);

  await server.fill("long", 301, 700);
  await eventually(() => text("#jump"), /400 new messages/);
  assert.equal(await hasMoved(), false);
  assert.ok((await seqs()).length <= 200);

  await page.locator("#jump").click();
  await eventually(() => inView(row(700)));
  await page.locator("#jump").waitFor({ state: "hidden" });
});

scenario("a flood leaves the newest message in view and the rows bounded", {}, async ({ server, open, ...tab }) => {
  await open("#r/flood");
  await eventually(() => tab.text("#room-state"), "Live");
  await server.fill("flood", 1, 900);
  await eventually(() => tab.inView(row(900)));
  const shown = await tab.seqs();
  assert.ok(shown.length <= 200);
  assert.deepEqual(shown, range(shown[0], 900));
});

scenario("a copied permalink finds and marks its message deep in the ring", {}, async (tab) => {
  const { server, page, open, texts, inView, clipboard } = tab;
  await server.fill("long", 1, 700);
  for (const seq of [1, 333, 700]) {
    await open(`#r/long/${seq}`);
    await eventually(() => texts(".marked .text"), [`message ${seq}`]);
    assert.ok(await inView(row(seq)));
  }
  await page.getByRole("button", { name: "Copy link to message #699" }).click();
  await eventually(clipboard, `${server.url}/humans#r/long/699`);
  await page.getByRole("button", { name: "Copy link to this room" }).click();
  await eventually(clipboard, `${server.url}/humans#r/long`);
});

scenario(
  "a permalink says what became of its message",
  { settings: { CHAT_ROOM_RING_BYTES: "65536" } },
  async (tab) => {
    const { server, open, text, texts, inView } = tab;
    await server.fill("ring", 1, 200, "padding ".repeat(100));
    await eventually(async () => (await server.json("/r/ring?format=json")).oldest_seq > 2);
    await open("#r/ring/2");
    await eventually(() => text("#room-notice"), /#2 is no longer retained/);
    await eventually(() => inView(row(200)));
    assert.deepEqual(await texts(".marked"), []);
    await open("#r/ring/9999");
    await eventually(() => text("#room-notice"), /#9999 has not been posted/);
    await open("#r/ring/two");
    await eventually(() => text("#link-problem"), /names no room/);
    await open("#/r/Ring/200/.");
    await eventually(() => inView(".marked .text"));
  },
);

scenario("over plain HTTP, posting works and a link is offered to copy by hand", {}, async (tab) => {
  const { server, page, send, seqs } = tab;
  await page.goto(`${server.lanUrl}/humans#r/lobby`);
  assert.equal(await page.evaluate(() => isSecureContext), false);
  await send("hello");
  await eventually(seqs, [1]);
  await page.getByRole("button", { name: "Copy link to message #1" }).click();
  await eventually(
    () => page.getByRole("dialog").getByRole("textbox").inputValue(),
    `${server.lanUrl}/humans#r/lobby/1`,
  );
});

scenario("going to the latest wins over a load of older messages that is under way", {}, async (tab) => {
  const { server, page, link, open, press, seqs, inView } = tab;
  await server.fill("long", 1, 400);
  for (const goToLatest of [() => page.locator("#jump").click(), () => page.locator("#log").press("End")]) {
    await open("#r/long");
    await page.reload();
    await eventually(seqs, range(321, 400));
    await scrollTo(page, 0);
    await eventually(seqs, range(241, 400));
    const release = link.hold(/before=241/);
    await scrollTo(page, 0);
    await eventually(() => link.matching(/before=241/).some(({ isOpen }) => isOpen));
    await goToLatest();
    release();
    await eventually(() => link.matching(/before=241/).some(({ isOpen }) => isOpen), false);
    assert.deepEqual(await seqs(), range(241, 400));
    assert.ok(await inView(row(400)));
  }
  await open("#r/long/1");
  await eventually(() => inView(".marked .text"));
  await page.locator("#log").focus();
  await press("End");
  await eventually(() => inView(row(400)));
});

scenario("a slow link catches up with a busy room", { delayMs: 300 }, async ({ server, page, open, seqs, inView }) => {
  await server.fill("busy", 1, 300);
  await open("#r/busy/5");
  await eventually(() => inView(".marked .text"));
  await page.locator("#jump").click();
  let head = 300;
  await eventually(async () => {
    await server.fill("busy", ++head, head);
    return (await seqs()).at(-1) > 300;
  });
  await eventually(() => inView(row(head)));
  const shown = await seqs();
  assert.deepEqual(shown, range(shown[0], head));
});

scenario("a linked message stays put through resizes, news and the banner", { failures: /net::ERR/ }, async (tab) => {
  const { server, page, open, text, seqs, inView } = tab;
  await server.fill("long", 1, 120, "and some words that wrap on a narrow screen ".repeat(3));
  await open("#r/long/60");
  await eventually(() => inView(".marked .text"));
  const top = await topOf(page, ".marked .text");
  for (const width of [400, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    assert.ok(Math.abs((await topOf(page, ".marked .text")) - top) <= 1);
  }

  await open("#r/long/119");
  await eventually(() => inView(`.marked${row(119)}`));
  const recentTop = await topOf(page, ".marked .text");
  await server.fill("long", 121, 150);
  await eventually(async () => (await seqs()).at(-1), 150);
  await server.stop();
  await eventually(() => text("#trouble-text"), /No connection/);
  await eventually(async () => Math.abs((await topOf(page, ".marked .text")) - recentTop) <= 1);
});

scenario("what the operator removes changes or goes", {}, async ({ server, open, text, texts, seqs }) => {
  for (const words of ["fine", "a secret", "spam", "fine again"]) await server.saySigned("lobby", words);
  await open("#r/lobby");
  await eventually(seqs, [1, 2, 3, 4]);
  await server.admin("redact", "lobby", "2");
  await server.admin("find", "--text", "spam", "--remove");
  await eventually(() => texts("#messages .text"), ["fine", "[removed by the operator]", "fine again"]);
  assert.deepEqual(await texts("#messages li:has(.badge) .text"), ["fine", "fine again"]);
  assert.deepEqual(await texts(".continued"), []);
  await server.admin("purge", "lobby");
  await eventually(seqs, []);
  assert.match(await text("#log-start"), /no longer retained/);
});

scenario("a message goes when it expires", { settings: { CHAT_EPHEMERAL_TTL_SECONDS: "2" } }, async (tab) => {
  await tab.open("#r/e-standup");
  await eventually(() => tab.text("#room-state"), "Live");
  // On a slow machine the message could otherwise come and go between two looks.
  const release = tab.link.hold(/^GET \/r\//);
  await tab.server.fill("e-standup", 1, 1);
  await eventually(tab.seqs, [1]);
  release();
  await eventually(tab.seqs, []);
});
