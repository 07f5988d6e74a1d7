// The person keeps their place.

import assert from "node:assert/strict";
import { NARROW, eventually, everyday, range } from "./support/harness.js";

/** Waits until a message's text starts within a pixel or two of that height. */
function eventuallyAt(page, seq, top) {
  const topOf = (seq) => document.querySelector(`[data-seq="${seq}"] .text`)?.getBoundingClientRect().top;
  return eventually(async () => Math.abs((await page.evaluate(topOf, seq)) - top) <= 2);
}

/** Scrolls a message to the middle of the log, and returns the height at which its text starts. */
async function scrollToMessage(page, seq) {
  return page.locator(`[data-seq="${seq}"] .text`).evaluate(async (text) => {
    text.scrollIntoView({ block: "center" });
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    return text.getBoundingClientRect().top;
  });
}

everyday("Back and a reload return to the message that was being read", {}, async (tab) => {
  const { server, page, openLive, text, inView } = tab;
  await server.fill("lobby", 1, 300);
  await openLive("#r/lobby");
  const top = await scrollToMessage(page, 252);
  await page.locator('[data-seq="252"] .author').click();
  await eventually(() => text("#search-summary"), /~bo$/);
  const topInSearch = await scrollToMessage(page, 150);
  await page.locator('[data-seq="150"] .in-room').click();
  await eventually(() => inView(".marked .text"));

  await page.goBack();
  await eventuallyAt(page, 150, topInSearch);
  await page.goBack();
  await eventuallyAt(page, 252, top);
  await page.reload();
  await eventuallyAt(page, 252, top);

  await page.locator("#jump").click();
  await eventually(() => inView('[data-seq="300"] .text'));
  await page.reload();
  await eventually(() => inView('[data-seq="300"] .text'));
});

everyday(
  "on a phone, the way back passes each place once, and keeps both searches",
  { viewport: NARROW },
  async (tab) => {
    const { server, page, open, click, hash, texts } = tab;
    const backTo = async (place) => {
      await click("Back");
      await eventually(hash, place);
    };
    await server.saySigned("mb-ada", "hello");
    await server.say("lobby", "ada", "hello");
    await open("#rooms");
    await page.locator("#room-filter").fill("ada");
    await page.locator('.room[value="mb-ada"]').click();
    await click("Search this room");
    await page.keyboard.type("hel\nlo\n");
    await click("Show in the room");
    await backTo("#r/mb-ada?q=hello");
    assert.equal(await page.getByLabel("Text to find").inputValue(), "hello");
    await click("Close");
    await page.locator("#closed-sign-in").click();
    await backTo("#r/mb-ada");
    await backTo("#rooms");
    await eventually(() => page.locator("#room-filter").inputValue(), "ada");
    assert.deepEqual(await texts(".room-title"), ["mb-ada"]);
    await page.goBack();
    assert.equal(page.url(), "about:blank");

    await open("#r/p-mb-hidden");
    await page.locator("#closed-sign-in").click();
    await tab.signIn();
    await backTo("#r/p-mb-hidden");
  },
);

everyday("a search of the rooms starts at its best match, and the arrows reach Create", {}, async (tab) => {
  const { server, page, open, press, text, focused, inView } = tab;
  await Promise.all(range(10, 59).map((number) => server.say(`team-${number}`, "ada", "hello")));
  await open("#rooms");
  await page.locator(".room").last().scrollIntoViewIfNeeded();
  await page.locator("#room-filter").fill("team");
  await eventually(() => text("#room-search-status"), "50 rooms found.");
  assert.ok(await inView("#room-list li:first-child .room-title"));
  assert.ok(await inView("#room-create"));
  await press("ArrowUp");
  assert.equal(await focused(), "Create the room team");
  await press("ArrowUp");
  assert.ok(await inView(".room:focus .room-size"));
  await press("ArrowDown", "ArrowDown", "ArrowDown");
  assert.ok(await inView("#room-list li:first-child .room:focus .room-title"));
});

everyday("a post that is made while a link is loading comes into view", {}, async (tab) => {
  const { server, link, open, send, inView } = tab;
  await server.fill("lobby", 1, 150);
  const release = link.hold(/^GET \/r\/lobby\?.*(after|before)=/);
  await open("#r/lobby/5");
  await send("stepping in");
  await eventually(() => server.messages("lobby", "from=human"), ["human: stepping in"]);
  release();
  await eventually(() => inView('[data-seq="151"] .text'));
});

everyday("from a link to a note on a later page, Previous shows the keys just before", {}, async (tab) => {
  const { server, open, click, texts } = tab;
  const keys = range(100, 249).map((number) => `k${number}`);
  await server.notes(keys.map((key) => [`jobs/${key}`, "value"]));
  await open("#kv/jobs/k220");
  await eventually(() => texts("#note-keys .key-name"), keys.slice(120));
  await click("Previous page");
  await eventually(() => texts("#note-keys .key-name"), keys.slice(70, 120));
});

everyday("on a low screen, a long name and topic leave the messages room", {}, async (tab) => {
  const { server, page, open, text, inView } = tab;
  const room = "integration-tests-for-the-storage-layer-shard-01";
  await server.say(room, "ada", "green");
  await server.note(`topic/${room}`, "Nightly runs of the storage layer on every file system. ".repeat(3));
  await open(`#r/${room}`);
  await eventually(() => text("#room-topic"), /^Nightly/);
  for (const [width, height] of [
    [320, 300],
    [360, 340],
    [667, 320],
  ]) {
    await page.setViewportSize({ width, height });
    await page.screenshot({ path: `screenshots/low-${width}.png` });
    assert.ok((await page.locator("#log").boundingBox()).height >= height / 2, `${width} × ${height}`);
    await eventually(() => inView("#messages .text"));
    assert.ok(await inView("#composer-text"));
  }
});
