// The box for posting: what goes into the outbox, what stays in the box, and how refusals are worded.

import assert from "node:assert/strict";
import { eventually, scenario } from "./support/harness.js";

scenario("a post creates its room, under a tidied nick that is remembered", {}, async (tab) => {
  const { server, page, open, send, texts, draft } = tab;
  await open("#r/fresh");
  await page.getByLabel("Your nick").fill(" Mary Ann ");
  await send("what now? 100% / a+b #1 🙂");
  assert.equal(await draft(), "");
  await eventually(() => texts("#log .text"), ["what now? 100% / a+b #1 🙂"]);
  await eventually(async () => (await texts(".room-title")).includes("fresh"));
  assert.deepEqual(await server.messages("fresh"), ["mary-ann: what now? 100% / a+b #1 🙂"]);
  await page.reload();
  assert.equal(await page.getByLabel("Your nick").inputValue(), "mary-ann");
});

scenario("a post from far back in a room goes to its end", {}, async ({ server, page, open, send, inView }) => {
  await server.fill("long", 1, 300);
  await open("#r/long/5");
  await eventually(() => inView(".marked .text"));
  await send("stepping in");
  await eventually(() => inView('[data-seq="301"] .text'));
  assert.equal(new URL(page.url()).hash, "#r/long");
});

scenario("only a plain Enter in the box sends, and what will be stored shows beforehand", {}, async (tab) => {
  const { server, page, open, press, text, visible, draft } = tab;
  await open("#r/lobby");
  await page.locator("#composer-text").fill("one");
  assert.equal(await visible("#composer-preview"), false);
  await press("Shift+Enter");
  await page.keyboard.insertText("👩\u200d💻 می\u200cروم");
  await page.getByLabel("Your nick").press("Enter");
  assert.equal(await draft(), "one\n👩\u200d💻 می\u200cروم");
  assert.equal(await text("#composer-stored"), "one 👩 💻 می روم");
  assert.ok(await visible("#composer-preview"));
  await press("Enter");
  await eventually(() => server.messages("lobby"), ["human: one 👩 💻 می روم"]);
});

scenario("each room keeps its draft, across a reload too", {}, async ({ page, open, text, visible, draft }) => {
  await open("#r/one");
  await page.locator("#composer-text").fill("half a thought");
  await open("#r/two");
  await eventually(draft, "");
  await open("#r/events");
  await eventually(() => text("#closed-words"), /Only the server/);
  assert.equal(await visible("#composer"), false);
  await page.reload();
  await open("#r/one");
  await eventually(draft, "half a thought");
});

scenario("what cannot be posted stays in the box, with the cause", {}, async (tab) => {
  const { page, link, open, send, text, draft } = tab;
  await open("#r/lobby");
  for (const [nick, words, cause] of [
    ["ada", "x".repeat(300_000), /^This is 295,904 characters too long/],
    ["zoë", "hello", /^A nick is 1 to 48 of a to z/],
  ]) {
    await page.getByLabel("Your nick").fill(nick);
    await send(words);
    assert.match(await text("#composer-problem"), cause);
    assert.equal(await draft(), words);
  }
  assert.deepEqual(link.matching(/^POST/), []);
});

scenario(
  "refusals come in a person's words, and the text can be taken back",
  { settings: { CHAT_RATE_ROOMS_PER_DAY: "1" }, failures: /40\d|42\d/ },
  async ({ server, open, send, click, texts, draft }) => {
    const repeated = "the same sentence, over and over";
    for (const nick of ["a", "b", "c", "d", "e"]) await server.say("lobby", nick, repeated);
    const expectRefusal = async (room, typed, words) => {
      await open(`#r/${room}`);
      await send(typed);
      await eventually(() => texts(".pending-state"), [`Not sent. ${words}`]);
      await click("Edit");
      assert.equal(await draft(), typed);
      assert.deepEqual(await texts(".pending"), []);
    };
    const copies = "This room has just had several copies of the same text. Wait a minute, or reword it.";
    await expectRefusal("lobby", repeated, copies);
    const rooms = "You have created as many rooms as the server allows for now. Existing rooms still work.";
    await expectRefusal("second", "hello", `${rooms} Try again in 24 hours.`);
    await server.admin("freeze", "r/lobby");
    await expectRefusal("lobby", "hello", "The operator has closed this to writing for now.");
    await server.admin("thaw", "r/lobby");

    await server.admin("ban", "127.0.0.1");
    await send("hello");
    await eventually(() => texts(".pending-state"), ["Not sent. The operator has blocked this address or key."]);
    await server.admin("unban", "127.0.0.1");
    await click("Try again");
    await eventually(() => server.messages("lobby", "from=human"), ["human: hello"]);
  },
);

scenario(
  "a server that is full of unlisted rooms says so",
  { settings: { CHAT_MAX_ROOMS: "1" }, failures: /400/ },
  async ({ server, open, send, text }) => {
    await server.say("p-hidden", "ada", "hello");
    await open("#r/lobby");
    await send("hello");
    await eventually(() => text(".pending-state"), /as many rooms as it may, counting unlisted ones/);
    await eventually(() => text("#room-list-note"), /Unlisted ones are not shown or counted/);
  },
);
