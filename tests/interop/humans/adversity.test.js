// The main flows with every difficulty at once: a phone's screen, no pointer, a token's prefix, and a link that
// delays every reply and loses the first one to each request.

import assert from "node:assert/strict";
import { PHONE, eventually, scenario } from "./support/harness.js";

function adverseScenario(name, body) {
  const options = { viewport: PHONE, delayMs: 150, settings: { CHAT_REQUIRE_TOKEN: "1" }, failures: /net::ERR/ };
  scenario(`against all odds, ${name}`, options, async (tab) => {
    const { server, page, link } = tab;
    const prefix = `/t/${await server.addToken()}`;
    link.dropFirstReplies(/^(?!.*\/humans$)/);
    await body({ ...tab, open: (hash) => page.goto(`${server.url}${prefix}/humans${hash}`) });
    assert.deepEqual(link.matching(new RegExp(`^\\w+ (?!${prefix}/)`)), []);
  });
}

adverseScenario("a room is found, posted in, followed and searched", async (tab) => {
  const { server, page, open, press, tabTo, focused, text, texts, seqs, clipboard } = tab;
  await server.fill("the-lobby", 1, 3);
  await open("#r/elsewhere");
  await eventually(() => text("#room-name"), "elsewhere");
  await press("Control+k");
  await page.keyboard.type("lobb\n");
  await eventually(focused, "Message");
  assert.equal(await text("#room-name"), "the-lobby");
  await page.keyboard.type("ok\nok\nship it\n");
  await eventually(() => texts(".pending"), []);
  assert.deepEqual(await server.messages("the-lobby", "from=team"), ["team: ok", "team: ok", "team: ship it"]);
  await server.say("the-lobby", "bo", "shipped");
  await eventually(seqs, [1, 2, 3, 4, 5, 6, 7]);

  await tabTo("Search this room");
  await press("Enter");
  await page.keyboard.type("SHIP\n");
  await eventually(seqs, [6, 7]);
  await tabTo("Author");
  await page.keyboard.type("bo\n");
  await eventually(seqs, [7]);
  await tabTo("Copy link to this room");
  await press("Enter");
  await eventually(clipboard, `${server.url}/t/YOUR_TOKEN/humans#r/the-lobby?q=SHIP&from=bo`);
});

adverseScenario("a passkey posts in a new mailbox", async (tab) => {
  const { server, page, open, press, tabTo, text, texts } = tab;
  await open("#key");
  await eventually(() => tab.visible("#key-view"));
  await tab.addAuthenticator({ hasPrf: true });
  await tabTo("Create a passkey");
  await press("Enter");
  await eventually(() => text("#key-did"), /^did:key:/);
  const did = await text("#key-did");

  await press("Control+k");
  await page.keyboard.type("mb-ada");
  await eventually(() => text("#room-create"), "Create the room mb-ada");
  await press("ArrowDown", "Enter");
  await page.keyboard.type("one\ntwo\n");
  await eventually(() => texts("#messages li:has(.badge) .text, .pending"), ["one", "two"]);
  assert.deepEqual(await server.messages("mb-ada"), [`${did}: one`, `${did}: two`]);
});

adverseScenario("a note is found, edited beside an agent, and deleted", async (tab) => {
  const { server, page, open, press, tabTo, focused, text, texts } = tab;
  await server.note("team/lock?ttl=600", "ada");
  await server.note("team/plan", "ship");
  await open("#kv/team");
  await eventually(() => text("#notes-status"), "2 notes");
  await tabTo("Keys that start with");
  await page.keyboard.type("pl");
  await eventually(() => texts(".key-value"), ["ship"]);
  await press("ArrowDown", "Enter");
  await eventually(() => text("#note-value"), "ship");
  await tabTo("Edit");
  await press("Enter", "Control+End", "!");
  await server.note("team/plan", "wait");
  await eventually(() => text("#note-conflict"), /changed by someone else/);
  await tabTo("Save mine anyway");
  await press("Enter");
  await eventually(focused, "Edit");
  assert.equal(await server.value("team/plan"), "ship!");

  await press("Tab", "Enter", "Tab", "Enter");
  await eventually(() => text("#note-status"), /no such note/);
  assert.equal(await server.value("team/plan"), null);
  await eventually(() => text("#note-problem"), "");
});
