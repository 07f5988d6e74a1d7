// Nothing that was written is lost, or changed unseen.

import assert from "node:assert/strict";
import { DID, NARROW, eventually, everyday, range } from "./support/harness.js";

const failures = /net::ERR/;
const PLAN = range(1, 30)
  .map((line) => `step ${line}`)
  .join("\n");

everyday("a second change to a note gets a second warning", {}, async (tab) => {
  const { server, page, link, open, click, text, texts } = tab;
  await server.note("team/plan?lines=1", PLAN);
  await open("#kv/team/plan");
  await click("Edit");
  await page.getByLabel("Value").fill(`${PLAN}\nmine`);
  const first = PLAN.replace("step 2\n", "first change\n");
  await server.note("team/plan?lines=1", first);
  await eventually(() => texts("#note-value mark"), ["first change"]);
  await server.note("team/plan?lines=1", first.replace("step 29", "second change"));
  await eventually(() => texts("#note-value mark"), ["first change", "second change"]);

  await page.getByRole("button", { name: "Save mine anyway" }).dblclick();
  assert.match(await text("#note-problem"), /changed again/);
  assert.deepEqual(link.matching(/^POST/), []);
  await click("Save mine anyway");
  await eventually(() => server.value("team/plan"), `${PLAN}\nmine`);
});

everyday(
  "the warning stays by the buttons, and the versions are labelled and marked",
  { viewport: NARROW },
  async (tab) => {
    const { server, page, open, press, click, text, texts, inView } = tab;
    await server.note("team/plan?lines=1", PLAN);
    await open("#kv/team/plan");
    await click("Edit");
    const box = await page.getByLabel("Value").evaluate((box) => [box.clientHeight, box.scrollHeight]);
    assert.ok(box[0] > 30 * 16 && box[0] === box[1], `the editor grows with its text: ${box}`);
    await press("Control+End", "!");
    await server.note("team/plan?lines=1", PLAN.replace("step 3\n", "theirs\n"));
    await eventually(() => text("#note-conflict"), /changed by someone else/);
    await page.keyboard.type("\nmore");
    for (const selector of ["#note-conflict", "#note-replace"]) assert.ok(await inView(selector), selector);
    assert.deepEqual(await texts(".version-label:visible"), ["Theirs, on the server now", "Yours, not saved"]);
    assert.deepEqual(await texts("#note-value mark"), ["theirs", "step 30"]);
    assert.deepEqual(await texts("#note-backdrop mark"), ["step 3", "step 30!", "more"]);
  },
);

everyday("a save keeps every byte that was not edited", {}, async (tab) => {
  const { server, page, open, click, text } = tab;
  const values = {
    diff: "--- a\n+++ b\n-old\r\n+EDIT\r\n same\n\r\n\n lone\r+EDIT too\n",
    indented: "    EDIT this  ",
    long: `EDIT ${"x".repeat(12_000)}`,
  };
  for (const [key, value] of Object.entries(values)) {
    await server.note(`team/${key}?lines=1`, value);
    await open(`#kv/team/${key}`);
    await eventually(() => text("#note-value"), value);
    await click("Edit");
    const box = page.getByLabel("Value");
    await box.fill((await box.inputValue()).replaceAll("EDIT", "done"));
    await click("Save");
    await eventually(() => server.value(`team/${key}`), value.replaceAll("EDIT", "done"));
  }
});

everyday("a lease that lapses during an edit still expires once it is saved", {}, async (tab) => {
  const { server, page, open, click, text } = tab;
  await server.note("team/lock?ttl=600", "ada");
  await open("#kv/team/lock");
  await click("Edit");
  await page.getByLabel("Value").fill("bo");
  await server.note("team/lock?ttl=2", "ada");
  await eventually(() => text("#note-conflict"), /expired/);
  await page.reload();
  await eventually(() => text("#note-hint"), /^Once saved, it will expire in \d+[sm]\.$/);
  await click("Save mine anyway");
  const saved = await server.json("/kv/team/lock?rev=0&wait=10&format=json");
  assert.equal(saved.value, "bo");
  assert.notEqual(saved.expires_in_seconds, null);
});

everyday("a post that is stopped keeps its text, and stays stopped", { failures }, async (tab) => {
  const { server, page, link, openLive, send, click, texts, draft } = tab;
  await openLive("#r/lobby");
  const unblock = link.block(/^POST/);
  await send("worth keeping");
  await click("Stop trying");
  unblock();
  await page.reload();
  await send("the next");
  await eventually(() => server.messages("lobby"), ["human: the next"]);
  await eventually(() => texts(".pending .text"), ["worth keeping"]);
  await click("Edit");
  assert.equal(await draft(), "worth keeping");
});

everyday("one tab does not erase another's draft of a message or of a note", {}, async (tab) => {
  const { server, page, open, click, draft } = tab;
  await server.note("team/plan", "ship");
  await open("#kv/team/plan");
  await click("Edit");
  await page.getByLabel("Value").fill("my edit");
  await open("#r/lobby");
  await page.locator("#composer-text").fill("my draft");

  const other = await tab.newTab();
  await other.open("#r/lobby");
  await other.send("from the other tab");
  await eventually(() => server.messages("lobby"), ["human: from the other tab"]);
  await other.open("#kv/team/plan");
  await other.click("Cancel");
  assert.equal(await other.text("#confirm-question"), "Discard your changes to this note?");
  await other.click("Discard them");
  await eventually(() => other.visible("#note-editor"), false);

  await page.reload();
  assert.equal(await draft(), "my draft");
  await open("#kv/team/plan");
  await eventually(() => page.getByLabel("Value").inputValue(), "my edit");
});

everyday("a draft outlasts its tab, though another tab has posted in its room", {}, async (tab) => {
  const { server, page, open, send, draft } = tab;
  await open("#r/lobby");
  const other = await tab.newTab();
  await other.open("#r/lobby");
  await other.page.locator("#composer-text").fill("my draft");
  await eventually(() => page.evaluate(() => Object.values(localStorage).includes("my draft")));
  await send("something else");
  await eventually(() => server.messages("lobby"), ["human: something else"]);
  await other.page.close();
  await page.reload();
  assert.equal(await draft(), "my draft");
});

everyday(
  "a refused post can be read, and is signed when it is tried again after signing in",
  { failures: /403/ },
  async (tab) => {
    const { server, page, link, openLive, send, click, text, texts, inView, draft } = tab;
    await openLive("#r/d-news");
    await page.locator("#claim").waitFor();
    // The room gets an owner, and the page hears of it only after these posts are refused.
    const release = link.hold(/room-owners/);
    await server.signedNote("room-owners", "d-news", DID);
    await send("to be signed");
    await send("to be read");
    await eventually(() => texts(".pending-state"), /Sign in first\.,.*Sign in first\.$/);
    release();
    await eventually(() => text("#closed-words"), /^Only this room's owner/);
    assert.equal(await page.getByRole("button", { name: "Try again" }).count(), 0);
    await page.getByRole("button", { name: "Edit" }).last().click();
    assert.equal(await draft(), "to be read");
    assert.ok(await inView("#composer-text"));

    await page.locator("#closed-sign-in").click();
    await tab.signIn();
    await page.goBack();
    await click("Try again");
    await eventually(() => server.messages("d-news"), [`${DID}: to be signed`]);
  },
);

everyday("a window sends what another has left behind in an outage", { failures }, async (tab) => {
  const { server, link, openLive, texts } = tab;
  await openLive("#r/lobby");
  const other = await tab.newTab();
  await other.openLive("#r/lobby");
  const unblock = link.block(/^POST/);
  await other.send("left behind");
  await eventually(() => texts(".pending-state"), /It will be sent/);
  await other.page.close();
  unblock();
  await eventually(() => server.messages("lobby"), ["human: left behind"]);
});

everyday("a seed that another tab has stored is not replaced unasked", {}, async (tab) => {
  const { page, open, click, text } = tab;
  const storedSeed = () => page.evaluate(() => localStorage.getItem("technocore.seed"));
  await open("#key");
  await tab.addAuthenticator({ hasPrf: true });
  await click("Create a passkey");
  await eventually(() => text("#key-lead"), /^Signed in/);
  const other = await tab.newTab();
  await other.open("#key");
  await other.click("Generate a key");
  await eventually(storedSeed, /^[0-9a-f]{64}$/);
  const first = await storedSeed();

  await click("Sign out");
  await click("Generate a key");
  await eventually(() => text("#confirm-question"), /already keeps the seed of z6Mk/);
  await click("Cancel");
  assert.equal(await storedSeed(), first);
});
