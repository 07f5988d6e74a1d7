// Nothing is sent where the person did not mean it to go.

import assert from "node:assert/strict";
import { PRIVATE, eventually, everyday } from "./support/harness.js";

const POSTS = /^POST/;

everyday("leaving the filter cancels an Enter that waits for its answer", {}, async (tab) => {
  const { server, page, link, openLive, press, text } = tab;
  await server.say("the-lobby", "ada", "hello");
  await openLive("#r/p-private");
  link.delayMs = 3000;
  await page.locator("#room-filter").fill("lobb");
  await press("Enter");
  await page.locator("#composer-text").click();
  await page.keyboard.type("the password ");
  await eventually(() => text("#room-search-status"), "1 room found.");
  await page.keyboard.type("is swordfish\n");
  await eventually(() => server.messages("p-private"), ["human: the password is swordfish"]);
  assert.deepEqual(await server.messages("the-lobby"), ["ada: hello"]);
});

everyday("a misspelt name and a sentence after it create no room", {}, async (tab) => {
  const { server, page, link, openLive, press, text, hash } = tab;
  await server.say("lobby", "ada", "hello");
  await server.say("p-secret", "ada", "hello");
  await openLive("#r/home");
  for (const typo of ["lobyy", "p-secrt"]) {
    await page.locator("#room-filter").fill(typo);
    await press("Enter");
    await eventually(() => text("#room-create"), `Create the room ${typo}`);
    await press("Enter");
    await page.keyboard.type("hi all\n");
    await eventually(() => text("#room-search-status"), /^No room matches/);
    assert.equal(hash(), "#r/home");
  }
  assert.deepEqual(link.matching(POSTS), []);
});

everyday("a second Enter after finding a room does not post its draft", {}, async (tab) => {
  const { server, page, open, press, text, texts, draft } = tab;
  await server.say("lobby", "ada", "hello");
  await open("#r/lobby");
  await page.locator("#composer-text").fill("half a thought");
  await open("#r/home");
  await page.locator('.room[value="lobby"]').waitFor();
  await page.locator("#room-filter").fill("lobby");
  await press("Enter", "Enter", "Enter");
  assert.equal(await text("#room-name"), "lobby");
  assert.equal(await draft(), "half a thought");
  assert.deepEqual(await texts(".pending"), []);
  await press("End", "!", "Enter");
  await eventually(() => server.messages("lobby", "from=human"), ["human: half a thought!"]);
});

everyday("a pasted address loses its token in a message, a task and a note", { settings: PRIVATE }, async (tab) => {
  const { server, page, openAs, press, click, text } = tab;
  const token = await openAs("#r/lobby", "ada");
  const address = page.url();
  const harmless = address.replace(token, "YOUR_TOKEN");
  await page.locator("#composer-text").fill(address);
  assert.match(await text("#composer-preview"), /token is a secret/);
  await press("Enter");
  await eventually(() => server.messages("lobby"), [`ada: ${harmless}`]);

  await page.getByRole("link", { name: "Board" }).click();
  await page.getByLabel("New task").fill(address);
  await press("Enter");
  await eventually(() => server.value("board/t001"), `todo ${harmless}`);
  await page.locator(".task").click();
  await click("Edit");
  await page.getByLabel("Value").fill(address);
  assert.match(await text("#note-hint"), /token is a secret/);
  await click("Save");
  await eventually(() => server.value("board/t001"), harmless);
});

everyday("an unlisted name opens a match, unless that very room exists", {}, async (tab) => {
  const { server, page, open, press, hash } = tab;
  await server.say("app-review", "ada", "hello");
  await open("#r/home");
  await page.locator("#room-filter").fill("p-review");
  await press("Enter");
  await eventually(hash, "#r/app-review");
  await server.say("p-review", "ada", "hello");
  await page.locator("#room-filter").fill("p-review");
  await press("Enter");
  await eventually(hash, "#r/p-review");
});
