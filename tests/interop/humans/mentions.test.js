// Mentions of the reader, and the marks on what a search has matched.

import assert from "node:assert/strict";
import { eventually, everyday } from "./support/harness.js";

const TEXTS = [
  "@bob please review",
  "thanks, @BOB!",
  "@all lunch",
  "(@ｂｏｂ) in wide letters",
  "请@bob看看",
  "<b>@bob</b>",
  "@bobby is another",
  "@bob-2 is too",
  "@bobé as well",
  "me@bob.example",
  "@allison",
  "bob",
];

everyday("the messages that stand out are those that the server finds for the nick", {}, async (tab) => {
  const { server, page, open, click, texts, seqs } = tab;
  for (const text of TEXTS) await server.say("team", "ada", text);
  await server.say("team", "bob", "@all from myself");
  const { messages } = await server.json("/r/team?for=bob&format=json");
  await open("#r/team");
  await eventually(() => texts(".mentions .text"), ["@all lunch", "@all from myself"]);
  await page.getByLabel("Your nick").fill("Bob");
  await page.keyboard.press("Enter");
  assert.deepEqual(
    await texts(".mentions .text"),
    messages.map(({ text }) => text),
  );
  assert.deepEqual(await texts("#messages mark"), ["@bob", "@BOB", "@all", "@ｂｏｂ", "@bob", "@bob"]);
  assert.equal(await page.locator("#messages .text :not(mark)").count(), 0);

  await click("Search this room");
  await click("Find mentions of you (@)");
  await eventually(seqs, [1, 2, 3, 4, 5, 6]);
});

everyday("a room is marked until its mentions have been read, across reloads", {}, async (tab) => {
  const { server, page, open, text, texts } = tab;
  const marks = () => texts(".room:has(.mention-count:visible) :is(.room-title, .mention-count)");
  await server.say("team", "ada", "@human please review");
  await server.say("team", "ada", "@all lunch");
  await server.say("team", "human", "@all my own");
  await server.say("other", "ada", "@humane is someone else");
  await open("#rooms");
  await eventually(marks, ["team", "@2"]);
  await page.locator('.room[value="team"]').click();
  await eventually(marks, []);
  await page.locator('.room[value="other"]').click();
  await eventually(() => text("#messages"), /someone else/);

  await server.say("team", "ada", "@human once more");
  await page.reload();
  await eventually(marks, ["team", "@1"]);
  await server.say("new", "ada", "@human over here");
  await open("#r/mine");
  await tab.send("A new room brings the next listing forward.");
  await eventually(marks, ["new", "@1", "team", "@1"]);
});

everyday("a search marks its matches, and unfolds one that would be hidden", {}, async (tab) => {
  const { server, page, open, texts, inView } = tab;
  await server.say("lobby", "ada", "STRASSE und Straße");
  await server.say("lobby", "ada", `${"a long way ".repeat(200)}to the ｓｔｒａｓｓｅ`);
  await open("#r/lobby?q=strasse");
  await eventually(() => texts("#messages mark"), ["STRASSE", "Straße", "ｓｔｒａｓｓｅ"]);
  assert.ok(await inView('[data-seq="2"] mark'));
  assert.ok(await page.getByRole("button", { name: "Show less" }).isVisible());
});
