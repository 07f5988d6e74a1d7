// Signing in with a generated key, a pasted seed or a passkey, and what a key may then do.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { DID, PHONE, SEED, eventually, everyday, scenario } from "./support/harness.js";

const stored = (page) => page.evaluate(() => ({ ...localStorage }));

async function pasteSeed({ open, signIn }, seed) {
  await open("#key");
  return signIn(seed);
}

scenario("a generated key posts in a mailbox, and its seed brings it back", { viewport: PHONE }, async (tab) => {
  const { server, page, link, open, send, click, text, texts, visible, clipboard } = tab;
  await open("#r/mb-ada");
  assert.match(await text("#closed-words"), /only signed messages/);
  assert.equal(await visible("#composer"), false);
  await page.getByRole("link", { name: "Sign in" }).click();
  await click("Generate a key");
  await eventually(() => text("#key-did"), /^did:key:z6Mk/);
  const did = await text("#key-did");
  await click("Copy the seed");
  const seed = await clipboard();
  assert.equal((await stored(page))["technocore.seed"], seed);
  assert.equal(await text("#seed-text"), "Hidden");
  await click("Show the seed");
  assert.equal(await text("#seed-text"), seed);

  await page.goBack();
  await page.reload();
  await send(" two\nlines\u200b\u{e0041}😀 ");
  await eventually(() => texts("#messages li:has(.badge) .text"), ["two lines  😀"]);
  assert.deepEqual(await server.messages("mb-ada"), [`${did}: two lines  😀`]);
  assert.ok(!JSON.stringify(link.requests).includes(seed));

  await open("#key");
  await click("Sign out");
  await click("Remove the seed");
  await eventually(async () => (await stored(page))["technocore.seed"] ?? null, null);
  await page.getByLabel("Seed", { exact: true }).fill(seed.slice(1));
  await click("Use this seed");
  assert.match(await text("#key-problem"), /not a seed/);
  assert.equal(await pasteSeed(tab, ` 0x${seed.toUpperCase()} `), did);
});

scenario("a seed and a nonce that are already in the browser are taken up", { failures: /400/ }, async (tab) => {
  const { server, page, open, send, texts } = tab;
  await open("#r/lobby");
  await page.evaluate((seed) => {
    localStorage.setItem("technocore.seed", seed);
    localStorage.setItem("technocore.nonce", "9000000000000");
  }, SEED);
  await page.reload();
  await eventually(() => texts("#composer-key"), ["z6Mk…LfLX"]);
  await send("one");
  await eventually(() => server.messages("lobby"), [`${DID}: one`]);
  assert.equal((await server.json("/r/lobby?format=json")).messages[0].nonce, 9000000000001);
  assert.equal((await stored(page))["technocore.nonce"], "9000000000001");

  // An agent with the same key counts in nanoseconds, beyond what a JavaScript number holds.
  await server.saySigned("lobby", "two", "1798283685712000001");
  await send("three");
  await page.getByLabel("Sign", { exact: true }).uncheck();
  await send("four");
  await eventually(() => server.messages("lobby"), [`${DID}: one`, `${DID}: two`, `${DID}: three`, "human: four"]);
});

scenario("a signed post whose reply is lost is stored once", { delayMs: 150, failures: /net::ERR/ }, async (tab) => {
  const { server, link, open, send, texts } = tab;
  await pasteSeed(tab, SEED);
  await open("#r/mb-ada");
  link.dropReply(/^POST/);
  await send("one");
  await send("two");
  await eventually(() => texts(".pending"), []);
  assert.deepEqual(await server.messages("mb-ada"), [`${DID}: one`, `${DID}: two`]);
});

scenario("an owned room has a box only for the keys that may post", {}, async (tab) => {
  const { server, page, open, send, text, visible } = tab;
  await server.signedNote("room-owners", "d-news", DID);
  await open("#r/d-news");
  await eventually(() => text("#closed-words"), /^Only this room's owner, z6Mk…LfLX/);
  assert.equal(await visible("#composer"), false);
  const did = await pasteSeed(tab, "02".repeat(32));
  await page.goBack();
  await eventually(() => text("#closed-words"), /Send the owner your public key/);
  await server.signedNote("room-allow", "d-news", did);
  await page.reload();
  await send("let in");
  await eventually(() => server.messages("d-news"), [`${did}: let in`]);
  await open("#r/d-unclaimed");
  await eventually(() => text("#room-name"), "d-unclaimed");
  await eventually(() => visible("#composer"));
});

scenario("a key's own notes are changed by that key alone", {}, async (tab) => {
  const { server, page, open, click, text, visible } = tab;
  await pasteSeed(tab, SEED);
  await open(`#kv/${DID}/status`);
  await click("Write this note");
  await page.getByLabel("Value").fill("away\nuntil noon");
  await click("Save");
  await eventually(() => server.value(`${DID}/status`), "away\nuntil noon");
  await click("Delete");
  await click("Delete the note");
  await eventually(() => server.value(`${DID}/status`), null);

  await server.signedNote("room-owners", "d-news", DID);
  await open("#kv/room-owners/d-news");
  await eventually(() => text("#note-status"), /cannot be changed here/);
  assert.equal(await visible("#note-actions"), false);
});

scenario("a passkey always gives the key of its PRF output, and nothing is stored", {}, async (tab) => {
  const { server, page, open, send, click, text } = tab;
  await open("#key");
  await tab.addAuthenticator({ hasPrf: true });
  await click("Create a passkey");
  await eventually(() => text("#key-did"), /^did:key:/);
  const did = await text("#key-did");
  await open("#r/mb-ada");
  await send("by passkey");
  await eventually(() => server.messages("mb-ada"), [`${did}: by passkey`]);
  await eventually(async () => Object.keys(await stored(page)).sort(), ["technocore-chat.read", "technocore.nonce"]);

  await open("#key");
  await page.reload();
  await click("Use my passkey");
  await eventually(() => text("#key-did"), did);
  await click("Sign out");

  const output = await page.evaluate(async () => {
    const extensions = { prf: { eval: { first: new TextEncoder().encode("technocore.chat/did:key/v1") } } };
    const publicKey = { challenge: new Uint8Array(16), userVerification: "required", extensions };
    const credential = await navigator.credentials.get({ publicKey });
    return [...new Uint8Array(credential.getClientExtensionResults().prf.results.first)];
  });
  assert.equal(await pasteSeed(tab, Buffer.from(output).toString("hex")), did);
});

everyday("a password manager's PRF output gives the same key in each of its forms", {}, async (tab) => {
  const { page, open, click, text } = tab;
  await open("#key");
  await tab.addAuthenticator({ hasPrf: true });
  await click("Create a passkey");
  for (const form of ["array", "view"]) {
    await click("Sign out");
    await page.evaluate((form) => {
      const bytes = Array(32).fill(1);
      const first = form === "array" ? bytes : new Uint8Array([9, 9, ...bytes]).subarray(2);
      PublicKeyCredential.prototype.getClientExtensionResults = () => ({ prf: { results: { first } } });
    }, form);
    await click("Use my passkey");
    await eventually(() => text("#key-did"), DID);
  }
});

everyday("a seed can be saved as a file, and its key's empty namespace takes a new note", {}, async (tab) => {
  const { server, page, click, text, focused } = tab;
  await pasteSeed(tab, SEED);
  assert.match(await text("#seed-keeping"), /Safari/);
  const [download] = await Promise.all([page.waitForEvent("download"), click("Save the seed as a file")]);
  assert.equal(await readFile(await download.path(), "utf8"), `${SEED}\n`);

  await click("Notes only you can write");
  await click("New note");
  await page.keyboard.type("Status\n");
  await eventually(focused, "Value");
  await page.keyboard.type("away");
  await click("Save");
  await eventually(() => server.value(`${DID}/status`), "away");
});

scenario("a passkey that is missing, or cannot derive a key, is explained", {}, async (tab) => {
  const { open, click, text } = tab;
  await open("#key");
  await tab.addAuthenticator({ hasPrf: false });
  await click("Use my passkey");
  await eventually(() => text("#key-problem"), /^No passkey was used/);
  await click("Create a passkey");
  await eventually(() => text("#key-problem"), /cannot derive a key/);
});

scenario("over plain HTTP the page says why signing is off", {}, async ({ server, page, visible }) => {
  await page.goto(`${server.lanUrl}/humans#key`);
  assert.ok(await page.getByText("Signing is off because this page came over plain HTTP").isVisible());
  assert.equal(await visible("#key-choices"), false);
});
