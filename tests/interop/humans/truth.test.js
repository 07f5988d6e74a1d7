// What is shown of notes and of ownership is true now.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { DID, SEED, eventually, everyday } from "./support/harness.js";

const STREAMS = /^GET \/watch.*format=sse/;

everyday("a renewed lease never shows as expired, and a short one shows", {}, async (tab, t) => {
  const { server, link, openLive, texts } = tab;
  await server.keepRenewing(t, "team/lock?ttl=5", "ada", 2000);
  await openLive("#kv/team/lock");
  const leases = await tab.recordTexts('.key[value="lock"] .note-lease');
  const rows = await tab.recordTexts("#note-keys");
  const requestCount = link.matching(/\/kv\//).length;
  await server.note("team/brief?ttl=2", "here and gone");
  // Longer than the lease, which would have run out but for its renewals.
  await sleep(6000);
  assert.deepEqual(await texts("#note-keys .key-name"), ["lock"]);
  assert.match((await leases()).join(), /^(expires in [1-5]s,?)+$/);
  assert.match((await rows()).join(), /here and gone/);
  assert.equal(link.matching(/\/kv\//).length, requestCount);
  assert.equal(link.matching(STREAMS).length, 1);
});

everyday(
  "a note is saved and deleted while it is renewed faster than replies come",
  { failures: /409/ },
  async (tab, t) => {
    const { server, page, link, open, click } = tab;
    await server.keepRenewing(t, "team/lock?ttl=60", "ada", 100);
    await open("#kv/team/lock");
    await click("Edit");
    await page.getByLabel("Value").fill("bo");
    link.delayMs = Math.max(link.delayMs, 300);
    await click("Save");
    await eventually(() => server.value("team/lock"), "bo");
    assert.ok((await server.json("/kv/team/lock?rev=0&format=json")).expires_in_seconds > 50);

    await server.keepRenewing(t, "team/lock?ttl=60", "bo", 100);
    await click("Delete");
    await click("Delete the note");
    await eventually(() => server.value("team/lock"), null);
  },
);

everyday("a key that is allowed gets its box at once, and the header names the owner", {}, async (tab) => {
  const { server, link, open, send, text } = tab;
  await server.signedNote("room-owners", "d-p-news", DID);
  await server.note("topic/d-p-news", "Only good news");
  await open("#key");
  const did = await tab.signIn(SEED.replaceAll("1", "2"));
  await open("#r/d-p-news");
  await eventually(() => text("#room-topic"), "Unlisted · Owned by z6Mk…LfLX · Only good news");
  await eventually(() => link.matching(/room-nonce.*wait=/).some(({ isOpen }) => isOpen));
  await server.signedNote("room-allow", "d-p-news", did);
  await send("let in");
  await eventually(() => server.messages("d-p-news"), [`${did}: let in`]);
});

everyday("a question closes with the note that it is about", {}, async (tab) => {
  const { server, page, link, open, press, click, text, visible } = tab;
  await server.note("team/a", "first");
  await server.note("team/b", "second");
  await open("#kv/team/a");
  await page.locator('.key[value="b"]').click();
  await eventually(() => text("#note-value"), "second");
  await click("Delete");
  await press("Tab");
  await page.goBack();
  await eventually(() => text("#note-value"), "first");
  assert.equal(await visible("#confirm-dialog"), false);
  assert.deepEqual(link.matching(/^POST/), []);
});

everyday(
  "a damaged note is named in the list and on the board, and hides no other",
  { failures: /503/ },
  async (tab) => {
    const { server, open, click, text, texts, visible } = tab;
    await server.note("board/t1", "todo soon to be harmed");
    await server.note("board/t2", "todo whole");
    await server.damage("soon to be harmed");
    await open("#kv/board/t1");
    await eventually(() => text("#note-status"), /damaged on the server/);
    await eventually(() => texts("#column-blocked :is(.key-name, .task-obstacle)"), /^t1,Unreadable/);
    assert.deepEqual(await texts("#column-todo .key-name"), ["t2"]);
    assert.equal(await visible("#note-actions"), false);
    assert.equal(await text("#trouble-text"), "");
    await click("Show as a list");
    await eventually(() => texts("#note-keys :is(.key-name, .note-lease:visible)"), ["t1", "unreadable", "t2"]);
  },
);
