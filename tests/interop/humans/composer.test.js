// Posting: what is stored, and what stays in the box when it is not.

import assert from "node:assert/strict";
import { eventually, scenario } from "./harness.js";

const draft = (page) => page.locator("#composer-text").inputValue();

scenario("a post creates its room, under a tidied nick that is remembered", {}, async (tab) => {
  const { server, page, open, send, texts } = tab;
  await open("#r/fresh");
  await page.getByLabel("Your nick").fill(" Mary Ann ");
  await send("what now? 100% / a+b #1 🙂");
  await eventually(() => texts("#messages .text"), ["what now? 100% / a+b #1 🙂"]);
  await eventually(() => draft(page), "");
  await eventually(async () => (await texts(".room-title")).includes("fresh"));
  assert.deepEqual(await server.messages("fresh"), ["mary-ann: what now? 100% / a+b #1 🙂"]);
  await page.reload();
  assert.equal(await page.getByLabel("Your nick").inputValue(), "mary-ann");
});

scenario("a post from far back in a room goes to its end", {}, async ({ server, page, open, send, inView }) => {
  await server.fill("long", 1, 400);
  await open("#r/long/5");
  await eventually(() => inView(".marked .text"));
  await send("stepping in");
  await eventually(() => inView('[data-seq="401"] .text'));
  assert.equal(new URL(page.url()).hash, "#r/long");
});

scenario("a refusal shows its cause and keeps the text", { failures: /400|422/ }, async (tab) => {
  const { server, page, open, send, text } = tab;
  const repeated = "the same sentence, over and over";
  for (const nick of ["a", "b", "c", "d", "e"]) await server.say("lobby", nick, repeated);
  await open("#r/lobby");
  for (const [nick, words, cause] of [
    ["ada", repeated, /Not sent\. 422 duplicate text/],
    ["ada", "x".repeat(4097), /Not sent\. 400 text too long/],
    ["zoë", "hello", /Not sent\. A nick is/],
  ]) {
    await page.getByLabel("Your nick").fill(nick);
    await send(words);
    await eventually(() => text("#composer-problem"), cause);
    assert.equal(await draft(page), words);
  }
  assert.equal((await server.messages("lobby")).length, 5);
});

scenario("a post whose reply is lost is sent again and stored once", { failures: /ERR_FAILED/ }, async (tab) => {
  const { server, page, open, send, requests } = tab;
  await open("#r/lobby");
  const loseReply = async (route) => {
    await route.fetch();
    await route.abort();
  };
  await page.route("**/r/lobby?format=json", loseReply, { times: 1 });
  await send("only once");
  await eventually(() => draft(page), "");
  assert.equal(requests.filter((request) => request.method() === "POST").length, 2);
  assert.deepEqual(await server.messages("lobby"), ["human: only once"]);

  await send("only once");
  await eventually(() => server.messages("lobby"), ["human: only once", "human: only once"]);
});

scenario(
  "a rate-limited post goes out by itself",
  { settings: { CHAT_RATE_WRITE: "3" }, failures: /429/ },
  async (tab) => {
    const { server, page, open, send, text } = tab;
    await open("#r/lobby");
    await server.fill("lobby", 1, 3);
    await send("worth the wait");
    await eventually(() => text("#composer-problem"), /rate limited\. Trying again/);
    assert.equal(await draft(page), "worth the wait");
    await eventually(() => draft(page), "");
    assert.equal(await text("#composer-problem"), "");
    assert.equal((await server.messages("lobby")).at(-1), "human: worth the wait");
  },
);

scenario("each room keeps its draft, and closed rooms say why", {}, async ({ page, open, text }) => {
  await open("#r/one");
  await page.locator("#composer-text").fill("half a thought");
  await open("#r/two");
  await eventually(() => draft(page), "");
  for (const [room, reason] of Object.entries({ events: /Only the server/, "p-mb-ada": /only signed/ })) {
    await open(`#r/${room}`);
    await eventually(() => text("#composer-closed"), reason);
    assert.equal(await page.locator("#composer").isVisible(), false);
  }
  await open("#r/one");
  await eventually(() => draft(page), "half a thought");
});
