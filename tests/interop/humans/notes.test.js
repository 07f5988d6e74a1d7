// The list of notes, and changing a note while agents do too.

import assert from "node:assert/strict";
import { PHONE, eventually, range, scenario } from "./support/harness.js";

const CODE = "fn main() {\n\tprintln!();\n}\n";

scenario("the list pages, filters, and keeps its page and focus in the history", { delayMs: 150 }, async (tab) => {
  const { server, page, open, click, focused, text, texts, inView, clipboard } = tab;
  const keys = range(1000, 1119).map((number) => `task-${number}`);
  for (const key of [...keys, "p-hidden"]) await server.note(`jobs/${key}`, `value of ${key}`);
  const expectOpenKey = async () => {
    await eventually(() => text("#note-value"), "value of task-1095");
    await eventually(() => texts(".key-name"), keys.slice(50, 100));
    await eventually(focused, "task-1095");
    assert.ok(await inView('.key[value="task-1095"]'));
  };
  await open("#kv/jobs");
  await eventually(() => texts(".key-name"), keys.slice(0, 50));
  await click("Next page");
  await page.locator('.key[value="task-1095"]').click();
  await expectOpenKey();
  await page.goBack();
  await page.locator("#note").waitFor({ state: "hidden" });
  assert.equal(await focused(), "task-1095");
  await page.goForward();
  await expectOpenKey();
  await page.reload();
  await expectOpenKey();
  await click("Copy link to these notes");
  await eventually(clipboard, `${server.url}/humans#kv/jobs/task-1095?after=task-1049`);
  await click("Previous page");
  await eventually(() => texts(".key-name"), keys.slice(0, 50));

  await page.getByLabel("Keys that start with").fill("Task-111");
  await eventually(() => texts(".key-name"), keys.slice(110));
  await open("#kv/jobs/task-1070");
  await eventually(() => texts(".key-name"), keys.slice(70));
  await open("#kv/jobs/p-hidden");
  await eventually(() => text("#note-value"), "value of p-hidden");
  await eventually(() => texts(".key-name"), keys.slice(0, 50));

  await page.locator(".key").last().scrollIntoViewIfNeeded();
  const path = page.getByLabel("Namespace, or namespace/key");
  await path.fill("not a name");
  await path.press("Enter");
  assert.ok(await inView("#notes-problem"));
  await path.fill("/kv/Empty");
  assert.equal(await text("#notes-problem"), "");
  await path.press("Enter");
  await eventually(() => text("#notes-status"), "No listed notes in empty.");
});

scenario("the list and an open note follow what agents do", {}, async ({ server, page, open, text, texts }) => {
  await server.note("team/fix", "to do");
  await open("#kv/team/fix");
  await eventually(() => texts(".key-value"), ["to do"]);
  await eventually(() => text("#note .note-age"), /^\d+s ago$/);
  await server.note("team/fix?lines=1", CODE);
  await eventually(() => page.locator("#note-value").innerText(), CODE);

  await server.note("team/lock?ttl=59", "ada");
  await eventually(() => texts('.key[value="lock"] .note-lease'), /^expires in \d+s$/);
  await server.note("team/lock?ttl=1", "ada");
  await eventually(() => texts(".key-name"), ["fix"]);
  await server.post("/kv/team/fix/delete", {});
  await eventually(() => text("#note-status"), /no such note/);
});

scenario("an edit keeps the invisible characters of an exact value on one line", {}, async (tab) => {
  const { server, page, open, click, visible } = tab;
  const value = "\ufeff\x1b[31mred";
  await server.note("team/log?lines=1", value);
  await open("#kv/team/log");
  await click("Edit");
  await page.getByLabel("Value").fill(`${value}!`);
  await click("Save");
  await eventually(() => visible("#note-editor"), false);
  assert.equal((await server.json("/kv/team/log?rev=0&format=json")).value, `${value}!`);
});

scenario(
  "an edit keeps lines and the lease, and outlasts a reload",
  { viewport: PHONE, delayMs: 150, failures: /400/ },
  async (tab) => {
    const { server, page, open, click, text, visible } = tab;
    await server.note("team/fix?lines=1&ttl=600", "one\r\ntwo");
    await open("#kv/team/fix");
    await click("Edit");
    await page.getByLabel("Value").fill(CODE);
    // A renewal changes the rev and not the value, which is no conflict.
    await server.note("team/fix?lines=1&ttl=900", "one\r\ntwo");
    await page.reload();
    assert.equal(await page.getByLabel("Value").inputValue(), CODE);
    await click("Save");
    await eventually(() => visible("#note-editor"), false);
    const { value, expires_in_seconds } = await server.json("/kv/team/fix?rev=0&format=json");
    assert.equal(value, CODE.replaceAll("\n", "\r\n"));
    assert.ok(expires_in_seconds > 600 && expires_in_seconds <= 905, `${expires_in_seconds}`);

    await click("Delete");
    await click("Cancel");
    assert.notEqual(await server.value("team/fix"), null);
    await click("Delete");
    await click("Delete the note");
    await eventually(() => text("#note-status"), /no such note/);
    await click("Write this note");
    await page.getByLabel("Value").fill("x".repeat(33_000));
    await click("Save");
    await eventually(() => text("#note-problem"), "Not saved. The text is too long. Split it into shorter parts.");
  },
);

scenario("a change that an agent made meanwhile is never overwritten unseen", { failures: /409/ }, async (tab) => {
  const { server, page, link, open, click, text, visible } = tab;
  await server.note("team/plan", "ship");
  // The page does not hear of the first change, so only the server can catch it.
  const release = link.hold(/^GET \/watch/);
  await open("#kv/team/plan");
  await click("Edit");
  await page.getByLabel("Value").fill("mine");
  await server.note("team/plan", "theirs");
  await click("Save");
  await eventually(() => text("#note-conflict"), /changed by someone else while you were editing/);
  assert.equal(await server.value("team/plan"), "theirs");
  assert.equal(await text("#note-value"), "theirs");
  assert.ok(await page.locator("#note-save").isDisabled());
  release();
  await click("Save mine anyway");
  await eventually(() => server.value("team/plan"), "mine");
  await eventually(() => visible("#note-editor"), false);

  await click("Delete");
  await server.note("team/plan", "theirs again");
  await eventually(() => text("#note-value"), "theirs again");
  await click("Delete the note");
  await eventually(() => text("#note-problem"), /^Not deleted: someone changed/);
  assert.equal(await server.value("team/plan"), "theirs again");
});

scenario("a save that is lost says so, and one whose reply is lost is known", { failures: /net::ERR/ }, async (tab) => {
  const { server, page, link, open, click, text, visible } = tab;
  await server.note("team/plan", "ship");
  await open("#kv/team/plan");
  await click("Edit");
  await page.getByLabel("Value").fill("mine");
  const unblock = link.block(/^POST/);
  await click("Save");
  await eventually(() => text("#note-problem"), /^Not confirmed\. No connection/);
  unblock();
  link.dropReply(/^POST/);
  await click("Save");
  await eventually(() => visible("#note-editor"), false);
  assert.equal(await text("#note-value"), "mine");
  assert.equal(await text("#note-problem"), "");
});

// A save is confirmed by its own reply or by the stream, and the page must go on from whichever comes first.
for (const [what, pattern] of [
  ["the save's own reply", /^POST \/kv\/team\/plan\?/],
  ["the stream", /^GET \/watch/],
]) {
  scenario(`a saved note can be saved again and deleted while ${what} is late`, {}, async (tab) => {
    const { server, page, link, open, click, visible } = tab;
    await server.note("team/plan", "ship");
    const release = link.hold(pattern);
    await open("#kv/team/plan");
    for (const value of ["mine", "mine again"]) {
      await click("Edit");
      await page.getByLabel("Value").fill(value);
      await click("Save");
      await eventually(() => visible("#note-editor"), false);
      assert.equal(await server.value("team/plan"), value);
    }
    await click("Delete");
    await click("Delete the note");
    await eventually(() => server.value("team/plan"), null);
    release();
  });
}
