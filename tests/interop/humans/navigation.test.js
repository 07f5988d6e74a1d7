// Getting around: the list of rooms, the phone's views, the keyboard, notes, and an empty instance.

import assert from "node:assert/strict";
import { PHONE, eventually, range, scenario } from "./harness.js";

const focusedName = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.value);

scenario("an empty instance gives a command that works, then opens the first room", {}, async (tab) => {
  const { server, page, open, text, texts } = tab;
  await open();
  await eventually(() => text("#connect-lead"), "No listed rooms yet");
  assert.ok(await page.getByText(`Read ${server.url}/llms.txt`).isVisible());
  await page.getByRole("button", { name: "Copy the command" }).click();
  await eventually(() => text("#toast"), "Copied");
  const [program, url] = (await page.evaluate(() => navigator.clipboard.readText())).split(" ");
  assert.equal(program, "curl");
  assert.equal(new URL(url).origin, server.url);
  await fetch(url);
  await eventually(() => texts("#messages .text"), ["hello"]);
});

scenario("the list shows each room's figures and the service's, and filters", {}, async (tab) => {
  const { server, page, open, text, texts } = tab;
  await server.fill("builds", 1, 3);
  await server.fill("lobby", 1, 1);
  await server.note("topic/builds", "Nightly Results");
  await open("#r/lobby");
  await eventually(() => text('.room[value="builds"]'), /just now\s+Nightly Results\s+3 messages · \d+ B/);
  assert.match(await text("#capacity-rooms"), /^\d of 5.1K$/);
  assert.match(await text("#capacity-bytes"), /^\d+ B of 5 GiB$/);
  assert.equal(await text("#capacity-notes"), "1 of 164K");
  const { engagement } = await (await fetch(`${server.url}/rooms?format=json`)).json();
  assert.equal(await text("#engagement-unanswered"), `${Math.round(100 * engagement.zero_response_share)}%`);
  assert.equal(await text("#engagement-diversity"), engagement.nick_diversity.toFixed(2));

  for (const [typed, rooms] of Object.entries({ OBB: ["lobby"], "nightly res": ["builds"], "no such!": [] })) {
    await page.getByRole("searchbox").fill(typed);
    assert.deepEqual(await texts(".room-title"), rooms);
  }
  await page.getByRole("searchbox").fill("");
  await server.fill("builds", 4, 4);
  await eventually(() => texts(".room:has(.unread:not([hidden])) .room-title"), ["builds"]);
  await page.locator('.room[value="builds"]').click();
  await eventually(() => text("#room-topic"), "Nightly Results");
  assert.deepEqual(await texts(".unread:not([hidden])"), []);
});

scenario("an unlisted room opens by name, however it is typed", {}, async ({ server, page, open, texts }) => {
  await server.say("p-secret", "ada", "found me");
  for (const typed of ["p-secret", " P-Secret ", "/r/p-secret", "#p-secret", `${server.url}/humans#r/p-secret/1`]) {
    await open("#r/elsewhere");
    await eventually(() => texts("#messages .text"), []);
    await page.getByRole("searchbox").fill(typed);
    await page.keyboard.press("Enter");
    await eventually(() => texts("#messages .text"), ["found me"]);
  }
  assert.ok(!(await texts(".room-title")).includes("p-secret"));
});

scenario("rooms beyond the first hundred are found, with their topics", {}, async (tab) => {
  const { server, page, open, text, texts } = tab;
  await server.say("ancient", "ada", "hello");
  await server.note("topic/ancient", "the first room");
  for (const number of range(1, 110)) await server.say(`room-${number}`, "ada", "hello");
  await open("#r/ancient");
  await eventually(() => text("#room-topic"), "the first room");
  assert.ok(!(await texts(".room-title")).includes("ancient"));
  await page.getByRole("searchbox").fill("anc");
  await eventually(() => texts(".room-title"), ["ancient"]);
});

scenario("a phone shows the list or the room, never both", { viewport: PHONE, hasTouch: true }, async (tab) => {
  const { server, page, open } = tab;
  const showing = () => Promise.all([".sidebar", "#room-view"].map((view) => page.locator(view).isVisible()));
  await server.fill("lobby", 1, 1);
  await open();
  await eventually(showing, [false, true]);
  await page.getByRole("link", { name: "All rooms" }).tap();
  await eventually(showing, [true, false]);
  await page.locator('.room[value="lobby"]').tap();
  await eventually(showing, [false, true]);
  await page.goBack();
  await eventually(showing, [true, false]);
});

scenario("the keyboard alone opens a room, copies a link and posts", {}, async ({ server, page, open, ...tab }) => {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await server.fill("team-a", 1, 3);
  await server.fill("team-b", 1, 1);
  await open();
  await eventually(tab.seqs, [1]);
  await press("Control+k", "t", "e", "a", "ArrowDown", "ArrowDown", "Enter");
  await eventually(tab.seqs, [1, 2, 3]);
  assert.equal(await focusedName(page), "team-a");

  await press("Tab", "Tab", "Tab", "Tab", "Tab");
  assert.equal(await focusedName(page), "Messages");
  await press("ArrowUp", "ArrowUp", "Enter");
  await eventually(() => page.evaluate(() => navigator.clipboard.readText()), /#r\/team-a\/2$/);
  await press("Tab", "Tab", "h", "i", "Enter");
  await eventually(async () => (await server.messages("team-a")).at(-1), "human: hi");
});

scenario("notes are listed by page and read by key", { failures: /404/ }, async (tab) => {
  const { server, page, open, text, texts } = tab;
  const keys = range(1000, 1204).map((number) => `task-${number}`);
  for (const key of [...keys, "p-hidden"]) await server.note(`jobs/${key}`, `value of ${key}`);
  const lookUp = async (path) => {
    await page.getByLabel("Namespace, or namespace/key").fill(path);
    await page.keyboard.press("Enter");
  };
  await open();
  await page.getByRole("link", { name: "Notes" }).click();
  await lookUp("Jobs");
  await eventually(() => texts(".key"), keys.slice(0, 200));
  await page.getByRole("button", { name: "Next keys" }).click();
  await page.getByRole("button", { name: "task-1203" }).click();
  await eventually(() => text("#note-value"), "value of task-1203");
  assert.deepEqual(await texts(".key"), keys.slice(200));

  await lookUp("/kv/jobs/p-hidden");
  await eventually(() => text("#note-value"), "value of p-hidden");
  await lookUp("jobs/absent");
  await eventually(() => text("#note-status"), /no such note/);
  await lookUp("empty");
  await eventually(() => text("#notes-status"), "No listed notes in empty.");
  await lookUp("not a name");
  assert.match(await text("#notes-status"), /1 to 48 letters/);
});
