// What the page makes of a token's name and of its scope.

import assert from "node:assert/strict";
import { PRIVATE, eventually, everyday } from "./support/harness.js";

const settings = PRIVATE;

/** The controls on show that would write something. */
function writingControls({ page }) {
  const ids = "#composer, #claim, #room-create, #task-form, #note-new, #note-edit, #note-delete";
  return page.locator(`:is(${ids}, .task-release, .task-finish):visible`).evaluateAll((controls) => {
    return controls.map((control) => control.id || control.classList[0]);
  });
}

everyday("the nick is the token's name, and messages and notes show who wrote them", { settings }, async (tab) => {
  const { server, page, openAs, send, text, texts } = tab;
  await server.say("plans", "ada", "approved");
  await server.note("board/t1", "todo write it");
  await server.fetch("/take/board/bo");
  await server.note("files/bo?ttl=60", "src");
  await openAs("#r/plans", "ada");
  await eventually(() => page.getByLabel("Your nick").inputValue(), "ada");
  assert.equal(await text("#token"), "Token ada writes everything");
  await send("that was not me");
  await eventually(() => texts("#messages li:not(.continued) .author"), ["~ada", "~ada"]);
  await server.saySigned("plans", "signed");
  await eventually(() => texts("#messages .by"), ["by team", "by team"]);

  await page.getByRole("link", { name: "Board" }).click();
  await page.getByLabel("New task").fill("test it");
  await page.keyboard.press("Enter");
  await eventually(() => texts(".task-by"), ["by ada", "by team"]);
  assert.match(await text("#column-held .task-hold"), /^~bo by team · for/);
  assert.deepEqual(await texts("#reservations .by"), ["by team"]);
  await page.locator('.task[value="t2"]').click();
  await eventually(() => text("#note .by"), "by ada");
});

// No failure is expected here, so one refused request would fail the test.
everyday("a scoped token is offered only what it may do", { settings }, async (tab) => {
  const { server, page, openAs, text, texts } = tab;
  const go = (hash) => page.evaluate((hash) => (location.hash = hash), hash);
  for (const team of ["all", "blue", "red"]) {
    await server.say(`${team}-news`, "team", `in ${team}`);
    await server.note(`${team}-board/t1`, "todo write it");
    await server.fetch(`/take/${team}-board/bo`);
  }
  await server.note("blue-files/bo?ttl=60", "src");
  await openAs("#r/all-news", "blue", "--write", "blue-*", "--read", "all-*", "--for", "30d");
  await eventually(() => texts("#messages .text"), ["in all"]);
  assert.match(await text("#token"), /^Token blue writes blue-\* · reads all-\* · expires /);
  assert.match(await text("#closed-words"), /can read this room, but not post/);
  await eventually(() => text("#capacity-rooms"), /^2\s/);
  await page.locator("#room-filter").fill("red-room");
  await eventually(() => text("#room-search-status"), "No room matches.");
  assert.deepEqual(await writingControls(tab), []);
  await page.locator("#room-filter").fill("");

  await go("#r/d-p-blue-x");
  await eventually(() => writingControls(tab), ["claim", "composer"]);
  await page.getByRole("link", { name: "Board" }).click();
  await eventually(() => texts("#reservations .key-value"), ["src"]);
  await eventually(() => writingControls(tab), ["note-new", "task-form", "task-release", "task-finish"]);
  await go("#kv/all-board/t1");
  await eventually(() => text("#note-status"), /can read this note, but not change it/);
  await eventually(() => text("#board-status"), "1 task.");
  assert.deepEqual(await writingControls(tab), []);
  for (const [hash, controls] of [
    ["#kv/topic/blue-news", ["note-edit"]],
    ["#kv/topic/all-news", []],
    ["#kv/cursors/blue", ["note-edit"]],
  ]) {
    await go(hash);
    await eventually(() => texts("#note-name, #note-status"), new RegExp(`^${hash.slice(4)},There is no such note`));
    assert.deepEqual(await writingControls(tab), controls);
  }
  for (const hash of ["#r/red-news", "#kv/red-board"]) {
    await go(hash);
    await eventually(() => text("#link-problem"), new RegExp(`^Your token cannot read .* ${hash.split("/")[1]}`));
  }
});

everyday(
  "a scope that is narrowed closes the box, and keeps its text",
  { settings, failures: /403|net::ERR/ },
  async (tab) => {
    const { server, page, openAs, text, draft } = tab;
    await openAs("#r/plans", "ada");
    await eventually(() => text("#room-state"), /Live|Slow/);
    await page.locator("#composer-text").fill("half a thought");
    await server.admin("token", "set", "ada", "--read", "plans");
    await eventually(() => text("#token"), "Token ada reads plans");
    assert.ok(await page.locator("#composer-send").isDisabled());
    assert.equal(await draft(), "half a thought");
  },
);

everyday("a token that only reads is offered no tool that writes", { settings }, async ({ page, openAs }) => {
  const countTools = async (names) => {
    const tools = await page.evaluate(async () => (await document.modelContext.getTools()).map((tool) => tool.name));
    return tools.filter((name) => names.includes(name)).length;
  };
  await openAs("", "writer");
  await eventually(() => countTools(["get_manual", "post_message", "write_note"]), 3);
  await openAs("", "reader", "--read", "*");
  // The manual is the last tool to be registered.
  await eventually(() => countTools(["get_manual"]), 1);
  assert.equal(await countTools(["post_message", "write_note"]), 0);
});
