// Searching a room and following one author.

import assert from "node:assert/strict";
import { DID, PHONE, eventually, range, scenario } from "./support/harness.js";

scenario("a search finds old messages, stays live, and has a link", { viewport: PHONE, delayMs: 150 }, async (tab) => {
  const { server, page, open, press, click, text, texts, seqs, inView, clipboard } = tab;
  await server.say("lobby", "ada", "Задача #7 & more.");
  await server.fill("lobby", 2, 150);
  await open("#r/lobby");
  await click("Search this room");
  await page.keyboard.type("задача #7 & MORE.");
  await press("Enter");
  await eventually(seqs, [1]);
  assert.equal(await text("#log-start"), "No earlier message matches.");
  await server.say("lobby", "bo", "no match");
  await server.say("lobby", "bo", "ЗАДАЧА #7 & more. Done");
  await eventually(seqs, [1, 152]);

  await click("Copy link to this room");
  const link = await clipboard();
  await page.goto("about:blank");
  await page.goto(`${link}.`);
  await eventually(seqs, [1, 152]);
  assert.equal(await text("#search-summary"), "Messages that contain “задача #7 & MORE.”");
  await page.getByRole("button", { name: "Show in the room" }).first().click();
  await eventually(() => texts(".marked .text"), ["Задача #7 & more."]);
  assert.ok(await inView(".marked .text"));
});

scenario("an author is followed by name or by key, back through the ring", {}, async (tab) => {
  const { server, page, open, press, click, text, seqs, visible } = tab;
  await server.fill("lobby", 1, 300);
  await server.saySigned("lobby", "by a key");
  await open("#r/lobby");
  await click("Follow z6Mk…LfLX");
  await eventually(seqs, [301]);
  assert.equal(new URL(page.url()).hash, `#r/lobby?from=${DID}`);
  await page.reload();
  await eventually(seqs, [301]);

  await page.getByLabel("Author").fill("not a nick!");
  await press("Enter");
  assert.match(await text("#search-problem"), /nick or a whole did:key/);
  await page.getByLabel("Author").fill("~Bo");
  await press("Enter");
  const byBo = range(1, 100).map((third) => 3 * third);
  await eventually(seqs, byBo.slice(20));
  await page.locator("#log").evaluate((log) => (log.scrollTop = 0));
  await eventually(seqs, byBo);

  await click("Close");
  await eventually(seqs, range(222, 301));
  assert.ok(await visible("#composer"));
});
