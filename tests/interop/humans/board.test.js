// Leading a team from the board.

import assert from "node:assert/strict";
import { NARROW, eventually, everyday, range, scenario } from "./support/harness.js";

const STREAMS = /^GET \/watch.*format=sse/;
const card = (key) => `.card:has([value="${key}"])`;

async function columns({ texts }) {
  const keysIn = async (column) => [column, await texts(`#column-${column} .key-name`)];
  const all = await Promise.all(["todo", "blocked", "held", "done"].map(keysIn));
  return Object.fromEntries(all.filter(([, keys]) => keys.length > 0));
}

function eventuallyBoard(tab, expected) {
  return eventually(() => columns(tab), expected);
}

everyday("the board follows the agents on one stream, with their files", {}, async (tab) => {
  const { server, link, openLive, text, texts } = tab;
  await server.note("board/t1", "todo write the parser");
  await server.note("board/t2", "todo needs:t1,t9 test it");
  await server.note("board/readme", "how we work");
  await openLive("#kv/board");
  await eventuallyBoard(tab, { todo: ["t1"], blocked: ["t2"] });
  assert.equal(await text(`${card("t2")} .task-obstacle`), "Needs t1, t9 (no such task)");
  assert.equal(await text("#board-status"), "2 tasks. The list has 1 other note.");
  const readCount = link.matching(/^GET \/kv/).length;

  await server.fetch("/take/board/ada?ttl=600");
  await server.note("files/ada?if_free=1&ttl=600", "src/parse.rs src/net");
  await server.note("files/bo?if_free=1&ttl=600&lines=1", "My Documents/a.md\nREADME.md");
  await eventuallyBoard(tab, { held: ["t1"], blocked: ["t2"] });
  await eventually(() => text(`${card("t1")} .task-hold`), /^~ada for ([2-9]|\d\d)s · expires in 9m$/);
  const reserved = ["ada", "src/parse.rs\nsrc/net", "bo", "My Documents/a.md\nREADME.md"];
  await eventually(() => texts("#reservations :is(.key-name, .key-value)"), reserved);

  // A renewal does not start the time afresh, and a hold that lapses frees the task.
  await server.fetch("/take/board/ada?ttl=4");
  await eventually(() => text(`${card("t1")} .task-hold`), /for ([2-9]|\d\d)s · expires in \ds/);
  await eventuallyBoard(tab, { todo: ["t1"], blocked: ["t2"] });
  await server.note("board/t1", "done");
  await server.note("board/t9", "done");
  await server.post("/kv/files/ada/delete", {});
  await eventuallyBoard(tab, { todo: ["t2"], done: ["t9", "t1"] });
  await eventually(() => texts("#reservations .key-name"), ["bo"]);
  assert.equal(link.matching(STREAMS).length, 1);
  assert.equal(link.matching(/^GET \/kv/).length, readCount);
});

everyday("the board sorts odd tasks as the server does, and their text stays text", {}, async (tab) => {
  const { server, page, open, text } = tab;
  const markup = '<img src=x onerror="console.error(1)"><a href="/x">a</a>';
  await server.notes(
    Object.entries({
      capitals: "TODO: shout",
      indented: "\n\t todo\nneeds:finished.\nlater",
      finished: "Done.",
      "no-task": "todos",
      "nor-this": "todo-list",
      "nor-that": "todoé",
      "two-words": "todo needs:finished needs:capitals;",
      "in-a-word": "todo (needs:capitals)",
      misspelt: "todo needs:Finished",
      circular: "todo needs:circular",
      ["k".repeat(44)]: "todo with too long a key",
      p: "todo with an unlisted hold",
      "p-unlisted": "todo unseen",
      greedy: `todo needs:${"finished,".repeat(500)}`,
      markup: `todo needs:<b> ${markup}`,
      "by-hand": "todo needs:capitals",
      "by-hand-held": markup,
      "finished-held": "ada",
    }).map(([key, value]) => [`odd/${key}?lines=1`, value]),
  );
  await open("#kv/odd");
  await eventually(() => text("#board-status"), /^12 tasks/);
  const shown = await columns(tab);
  assert.equal(await text(`${card("markup")} .task-text`), markup);
  assert.equal(await page.locator("#board :is(img, a, b)").count(), 0);

  const taken = [];
  let reply;
  while ((reply = await server.json(`/take/odd/agent-${taken.length}?format=json`)).task) taken.push(reply.task.key);
  assert.deepEqual(shown.todo, taken);
  assert.deepEqual([shown.held.length, shown.blocked.length], [reply.held - taken.length, reply.blocked]);
  assert.deepEqual([shown.held, shown.done], [["by-hand"], ["finished"]]);
});

everyday(
  "the keyboard alone adds, releases and finishes tasks at 320 px",
  { viewport: NARROW, failures: /409/ },
  async (tab) => {
    const { server, page, open, press, tabTo, focused, text } = tab;
    await open("#rooms");
    await tabTo("Board");
    await press("Enter");
    await eventually(() => text("#board-status"), /^No tasks in board yet/);
    await tabTo("New task");
    await page.keyboard.type("write the parser\n");
    await eventuallyBoard(tab, { todo: ["t001"] });
    await eventually(() => page.getByLabel("New task").inputValue(), "");
    await page.keyboard.type("test it");
    await press("Tab");
    await page.keyboard.type("T001\n");
    await eventuallyBoard(tab, { todo: ["t001"], blocked: ["t002"] });
    assert.equal(await server.value("board/t002"), "todo needs:t001 test it");

    await server.fetch("/take/board/ada");
    await eventuallyBoard(tab, { blocked: ["t002"], held: ["t001"] });
    await tabTo("t002");
    await press("ArrowRight", "Tab");
    assert.equal(await focused(), "Release t001");
    await press("Enter");
    await server.fetch("/take/board/ada");
    await press("Tab", "Enter");
    await eventuallyBoard(tab, { todo: ["t001"], blocked: ["t002"] });
    assert.equal(await focused(), "t001");
    await press("Tab", "Enter", "Tab", "Enter");
    await eventuallyBoard(tab, { todo: ["t002"], done: ["t001"] });
    assert.equal(await server.value("board/t001"), "done write the parser");

    await press("Enter");
    await eventually(() => text("#note-value"), "done write the parser");
    await page.goBack();
    await eventually(focused, "t001");
  },
);

everyday("an action never undoes what an agent did meanwhile", { failures: /409/ }, async (tab) => {
  const { server, page, open, press, click, text } = tab;
  await server.note("board/t1", "todo write it");
  await server.fetch("/take/board/ada");
  await open("#kv/board");
  await click("Release t1");
  await server.note("board/t1-held?ttl=60", "bo");
  await click("Release the task");
  await eventually(() => text("#board-problem"), /^t1: Not released: it has changed/);
  assert.equal(await server.value("board/t1-held"), "bo");

  await click("Mark done: t1");
  await server.note("board/t1", "done, see the diff");
  await click("Mark it done");
  await eventually(() => text("#board-problem"), /^t1: Not marked done: it has changed/);

  await page.getByLabel("Key", { exact: true }).fill("t1");
  await page.getByLabel("New task").fill("another");
  await press("Enter");
  await eventually(() => text("#task-problem"), /^Not added: t1 exists/);
  assert.equal(await server.value("board/t1"), "done, see the diff");
  await open("#kv/board/t1");
  await page.reload();
  await eventually(() => page.getByLabel("New task").inputValue(), "another");
  await click("Close this note");
  assert.equal(await tab.visible("#note"), false);
});

everyday(
  "a task whose reply is lost is added once, and a restart loses no change",
  { failures: /net::ERR|409/ },
  async (tab) => {
    const { server, page, link, openLive, press, text } = tab;
    await server.note("board/t1", "todo write it");
    await openLive("#kv/board");
    link.dropReply(/^POST/);
    await page.getByLabel("New task").fill("only once");
    await press("Enter");
    await eventually(() => text("#task-problem"), /^Not confirmed/);
    await eventuallyBoard(tab, { todo: ["t1", "t2"] });
    await press("Enter");
    await eventually(() => page.getByLabel("New task").inputValue(), "");

    const unblock = link.block(/^GET/);
    await server.stop();
    await eventually(() => text("#notes-state"), "Waiting");
    await server.start();
    await server.note("board/t1", "done");
    unblock();
    await eventuallyBoard(tab, { todo: ["t2"], done: ["t1"] });
  },
);

everyday("a board of 2,000 tasks is counted whole, and a change touches only its own card", {}, async (tab) => {
  const { server, page, link, openLive, click, text, texts } = tab;
  const counts = () => texts("#columns .column-count");
  const valueOf = (number) => (number <= 2500 ? `todo job ${number}` : `todo needs:t${number - 1500} check it`);
  await server.notes(range(1001, 3000).map((number) => [`board/t${number}`, valueOf(number)]));
  await openLive("#kv/board");
  await eventually(counts, ["1,500", "500", "0", "0"]);
  assert.equal(await page.locator(".card").count(), 100);
  assert.equal(link.matching(/^GET \/kv\/board/).length, 2);

  const touched = await page.locator("#column-todo ul").evaluateHandle((list) => {
    const rows = new Set();
    const note = ({ addedNodes, removedNodes }) => [...addedNodes, ...removedNodes].forEach((row) => rows.add(row));
    new MutationObserver((records) => records.forEach(note)).observe(list, { childList: true });
    return rows;
  });
  await server.fetch("/take/board/ada");
  await eventually(counts, ["1,499", "500", "1", "0"]);
  // One card has gone, and the next has come into the column's first fifty.
  assert.equal(await touched.evaluate((rows) => rows.size), 2);

  await server.notes(range(1001, 1300).map((number) => [`board/t${number}`, "done"]));
  await eventually(counts, ["1,500", "200", "0", "300"]);
  assert.equal(await page.locator(".card").count(), 150);
  await page.locator("#column-blocked .column-more").click();
  assert.equal(await page.locator("#column-blocked .card").count(), 100);
  await page.getByLabel("Filter tasks").fill("JOB 2345");
  await eventuallyBoard(tab, { todo: ["t2345"] });
  assert.equal(await text("#board-status"), "1 of 2,000 tasks.");
  assert.equal(link.matching(/^GET \/kv\/board/).length, 2);
  await click("Show as a list");
  await eventually(() => text("#notes-status"), "50 notes on this page");
});

scenario("a list becomes a board with its first task, and takes files from where it is told", {}, async (tab) => {
  const { server, page, openLive, press, texts, visible } = tab;
  await server.note("team/status", "done");
  await server.note("team/plan", "ship");
  await server.note("locks/ada?if_free=1&ttl=600", "src");
  await openLive("#kv/team");
  assert.equal(await visible("#board"), false);
  await server.note("team/t1", "todo write it");
  await eventuallyBoard(tab, { todo: ["t1"], done: ["status"] });
  await eventually(() => texts("#files-status"), ["No files are reserved."]);
  await page.getByLabel("Namespace", { exact: true }).fill("locks");
  await press("Enter");
  await eventually(() => texts("#reservations .key-value"), ["src"]);
});

scenario(
  "a board that is too large to keep says where it stops",
  { settings: { CHAT_AUDIENCE: "team" } },
  async (tab) => {
    const { server, openLive, text } = tab;
    const large = `todo ${"x".repeat(1_000_000)}`;
    for (const number of range(10, 42)) await server.note(`board/t${number}?lines=1`, large);
    await openLive("#kv/board");
    await eventually(() => text("#board-status"), /^31 tasks\. The board is too large to show whole: keys after t40 /);
    await server.note("board/a?lines=1", large);
    await eventually(() => text("#board-status"), /^31 tasks\. .* keys after t39 /);
  },
);
