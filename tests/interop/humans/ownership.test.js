// Claiming a room, and letting other keys in.

import assert from "node:assert/strict";
import { DID, NARROW, SEED, eventually, everyday } from "./support/harness.js";

everyday("the keyboard alone claims a room, allows a key and removes it", { viewport: NARROW }, async (tab) => {
  const { server, page, open, press, tabTo, focused, text, texts } = tab;
  await open("#key");
  const did = await tab.signIn(SEED.replaceAll("1", "2"));
  await press("Control+k");
  await page.keyboard.type("d-news");
  await eventually(() => text("#room-create"), "Create the room d-news");
  await press("ArrowDown", "Enter");
  assert.equal(await focused(), "Message");

  await page.keyboard.type("first");
  await page.locator("#claim").waitFor();
  await press("Enter");
  assert.match(await text("#confirm-question"), /nobody can ever claim it/);
  await press("Escape", "Shift+Tab");
  assert.equal(await focused(), "Claim this room");
  await press("Enter");
  await eventually(() => text("#room-topic"), /^Owned by/);
  assert.equal(await server.value("room-owners/d-news"), did);
  assert.equal(await focused(), "Message");

  await tabTo("Allowed keys");
  await press("Enter");
  await page.keyboard.type("ada\n");
  assert.match(await text("#keys-problem"), /not a public key/);
  await page.getByLabel("Public key to allow").fill(DID);
  await press("Enter");
  await eventually(() => texts("#keys-list code"), [DID]);
  await server.saySigned("d-news", "let in");
  await eventually(() => page.getByLabel("Public key to allow").inputValue(), "");
  await press("Shift+Tab");
  // Drawing the list again leaves the focus where it is.
  await page.evaluate(() => dispatchEvent(new Event("identity")));
  assert.equal(await focused(), "Remove z6Mk…LfLX");
  await press("Enter");
  await eventually(() => texts("#keys-list code"), []);
  assert.equal(await server.value("room-allow/d-news"), "none");
  await press("Escape");
  await tabTo("Message");
  await press("Enter");
  await eventually(() => server.messages("d-news"), [`${DID}: let in`, `${did}: first`]);
});

everyday("an owner whose agent counts in larger nonces can still allow a key", { failures: /403/ }, async (tab) => {
  const { server, page, open, press, click } = tab;
  await server.signedNote("room-owners", "d-news", DID, "1798283685712000001");
  await open("#key");
  await tab.signIn();
  await open("#r/d-news");
  await click("Allowed keys");
  await page.getByLabel("Public key to allow").fill(DID);
  await press("Enter");
  await eventually(() => server.value("room-allow/d-news"), DID);
});
