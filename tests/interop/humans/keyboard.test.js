// The main flows with no pointer.

import assert from "node:assert/strict";
import { DID, SEED, eventually, scenario } from "./support/harness.js";

scenario("the keyboard alone finds a room, reads, searches and posts", { failures: /403/ }, async (tab) => {
  const { server, page, open, press, tabTo, focused, text, texts, seqs, clipboard } = tab;
  await server.fill("team-a", 1, 3);
  await server.fill("team-b", 1, 1);
  await open();
  await eventually(seqs, [1]);
  await press("Control+k", "t", "e", "a", "ArrowDown", "ArrowDown", "Enter");
  await eventually(seqs, [1, 2, 3]);
  assert.equal(await focused(), "Message");

  await server.admin("freeze", "r/team-a");
  await page.keyboard.type("hi\n");
  await eventually(() => texts(".pending-state"), /^Not sent/);
  await server.admin("thaw", "r/team-a");
  await tabTo("resend");
  await press("Enter");
  await eventually(seqs, [1, 2, 3, 4]);
  await eventually(focused, "Message");

  await tabTo("Messages");
  await press("ArrowUp", "ArrowUp", "Enter");
  await eventually(clipboard, /#r\/team-a\/3$/);
  await press("ArrowLeft", "Enter");
  await eventually(seqs, [3]);
  assert.equal(await text("#search-summary"), "Messages from anyone who writes as ~bo");
  await tabTo("Text to find");
  await press("Escape");
  await eventually(seqs, [1, 2, 3, 4]);
  await press("Enter");
  await page.keyboard.type("message 2\n");
  await eventually(seqs, [2]);
});

scenario("the keyboard alone signs in, and edits and deletes a note", {}, async (tab) => {
  const { server, page, open, press, tabTo, focused, text, texts } = tab;
  await server.note("team/a", "first");
  await server.note("team/b", "second");
  await open("#rooms");
  await tabTo("Sign in");
  await press("Enter");
  await tabTo("Seed");
  await page.keyboard.type(`${SEED}\n`);
  await eventually(() => text("#key-did"), DID);

  await tabTo("Notes");
  await press("Enter");
  await tabTo("Namespace, or namespace/key");
  await page.keyboard.type("team\n");
  await eventually(() => texts(".key-name"), ["a", "b"]);
  await tabTo("a");
  await press("ArrowDown", "Enter");
  await eventually(() => text("#note-value"), "second");
  await tabTo("Edit");
  await press("Enter", "Control+End", "!", "Tab", "Enter");
  await eventually(() => server.value("team/b"), "second!");
  await eventually(focused, "Edit");
  await press("Tab", "Enter", "Tab", "Enter");
  await eventually(() => server.value("team/b"), null);
  await eventually(focused, "Write this note");
});
