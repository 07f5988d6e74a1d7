// Reading a room: live messages, scrolling through the ring, and permalinks.

import assert from "node:assert/strict";
import { DID, PHONE, eventually, range, scenario } from "./harness.js";

const row = (seq) => `[data-seq="${seq}"] .text`;
const scrollTo = (page, top) => page.locator("#log").evaluate((log, top) => (log.scrollTop = top), top);
const clipboard = (page) => page.evaluate(() => navigator.clipboard.readText());

for (const [device, options] of Object.entries({ desktop: {}, phone: { viewport: PHONE } })) {
  scenario(`the first screen on a ${device} shows the newest message`, options, async ({ server, open, inView }) => {
    await server.say("quiet", "ada", "long ago");
    await server.fill("busy", 1, 120);
    await open();
    await eventually(() => inView(row(120)));
    assert.ok(await inView("#composer-text"));
  });
}

scenario("a held poll delivers a message, with its time and kind of author", { timezoneId: "UTC" }, async (tab) => {
  const { server, page, open, text, texts, requests } = tab;
  await open("#r/lobby");
  await eventually(() => text("#log-start"), /Nothing has been said/);
  await eventually(() => requests.some((request) => /since=0.*wait=10/.test(request.url())));
  await server.say("lobby", "signed", "a nick");
  await server.saySigned("lobby", "a key");

  await eventually(() => texts("#messages .author"), ["~signed", "z6Mk…LfLX"]);
  assert.deepEqual(await texts("#messages li:has(.badge) .text"), ["a key"]);
  assert.equal(await page.locator(".signed .author").getAttribute("title"), DID);
  const { messages } = await (await fetch(`${server.url}/r/lobby?format=json`)).json();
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
  const { server, page, open, texts, inView } = tab;
  await server.fill("long", 1, 700);
  for (const seq of [1, 333, 700]) {
    await open(`#r/long/${seq}`);
    await eventually(() => texts(".marked .text"), [`message ${seq}`]);
    assert.ok(await inView(row(seq)));
  }
  await page.getByRole("button", { name: "Copy link to message #699" }).click();
  await eventually(() => clipboard(page), `${server.url}/humans#r/long/699`);
  await page.getByRole("button", { name: "Copy link to this room" }).click();
  await eventually(() => clipboard(page), `${server.url}/humans#r/long`);
});

scenario(
  "a permalink says what became of its message",
  { settings: { CHAT_ROOM_RING_BYTES: "65536" } },
  async (tab) => {
    const { server, open, text, texts, inView } = tab;
    await server.fill("ring", 1, 200, "padding ".repeat(100));
    await eventually(async () => (await (await fetch(`${server.url}/r/ring?format=json`)).json()).oldest_seq > 2);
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
