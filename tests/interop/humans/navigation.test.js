// Getting around: the list of rooms and its filter, the phone's views, and an empty instance.

import assert from "node:assert/strict";
import { PHONE, eventually, everyday, range, scenario } from "./support/harness.js";

const filter = (page) => page.getByLabel("Find or create a room");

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
  await server.fetch(new URL(url).pathname);
  await eventually(() => texts("#messages .text"), ["hello"]);
});

scenario("the list shows each room's figures and the service's, and filters", {}, async (tab) => {
  const { server, page, open, text, texts } = tab;
  await server.fill("builds", 1, 3);
  await server.fill("lobby", 1, 1);
  await server.note("topic/builds", "Nightly Results");
  await open("#r/lobby");
  await eventually(() => text('.room[value="builds"]'), /just now\s+Nightly Results\s+3 messages · \d+ B/);
  assert.match(await text("#capacity-rooms"), /^\d\sof 5.1K$/);
  assert.match(await text("#capacity-bytes"), /^\d+ B\sof 5 GiB$/);
  assert.equal(await text("#capacity-notes"), "1\nof 164K");
  const { engagement } = await server.json("/rooms?format=json");
  assert.equal(await text("#engagement-unanswered"), `${Math.round(100 * engagement.zero_response_share)}%`);
  assert.equal(await text("#engagement-diversity"), engagement.nick_diversity.toFixed(2));

  for (const [typed, rooms] of Object.entries({ OBB: ["lobby"], "nightly res": ["builds"], "no such!": [] })) {
    await filter(page).fill(typed);
    assert.deepEqual(await texts(".room-title"), rooms);
  }
  await filter(page).fill("");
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
    await filter(page).fill(typed);
    await page.keyboard.press("Enter");
    await eventually(() => texts("#messages .text"), ["found me"]);
  }
  assert.ok(!(await texts(".room-title")).includes("p-secret"));
});

everyday("the filter reads links, paths and words as they are meant", {}, async (tab) => {
  const { server, page, open, press, focused, hash, text } = tab;
  await server.say("old-zebra-notes", "dan", "hello");
  await open("#r/old-zebra-notes?from=~Dan");
  await eventually(() => text("#messages .text"), "hello");
  await page.locator("#log").dispatchEvent("keydown", { key: "K", ctrlKey: true });
  assert.equal(await focused(), "Find or create a room");
  for (const [typed, place] of Object.entries({
    "/humans#r/lobby": "#r/lobby",
    "chat.test:8080/humans#r/builds/7": "#r/builds/7",
    "#connect": "#connect",
    "chat.test/t/YOUR_TOKEN/r/lobby?from=~dan": "#r/lobby?from=~dan",
    "/kv/team": "#kv/team",
    "Old Zebra": "#r/old-zebra-notes",
  })) {
    await filter(page).fill(typed);
    await press("Enter");
    await eventually(hash, place);
    assert.equal(await text("#link-problem"), "");
  }
});

scenario("among 500 rooms, any part of a name finds its room", { delayMs: 150 }, async (tab) => {
  const { server, page, link, open, press, click, focused, text, texts, visible } = tab;
  await server.say("the-ancient-one", "ada", "hello");
  await server.note("topic/the-ancient-one", "the first room");
  await server.say("p-ancient", "ada", "hello");
  await server.say("room", "ada", "hello");
  await Promise.all(
    range(1, 10).map(async (ten) => {
      for (const one of range(1, 50)) await server.say(`a-room-${ten}-${one}`, "ada", "hello");
    }),
  );
  await open("#r/elsewhere");
  await eventually(() => text("#room-list-note"), /^The latest 100 of 503 rooms/);

  const release = link.hold(/\/rooms\?q=/);
  await filter(page).fill("ncien");
  await press("Enter");
  assert.equal(await text("#room-search-status"), "Searching all listed rooms…");
  assert.equal(await visible("#room-create"), false);
  release();
  await eventually(() => text("#room-name"), "the-ancient-one");
  assert.equal(await focused(), "Message");
  await eventually(() => text("#room-topic"), "the first room");

  await filter(page).fill("ancient");
  await eventually(() => text("#room-search-status"), "1 room found.");
  assert.deepEqual(await texts(".room-title"), ["the-ancient-one"]);

  await filter(page).fill("room");
  await eventually(() => text("#room-search-status"), /so far, and there may be more/);
  assert.equal((await texts(".room-title"))[0], "room");
  assert.equal(await visible("#room-create"), false);
  while (await visible("#room-more")) {
    await click("Find more");
    await eventually(() => text("#room-search-status"), /^\d/);
  }
  assert.equal(await text("#room-search-status"), "501 rooms found.");
});

scenario("Enter opens a match, and creating a room is a choice of its own", {}, async (tab) => {
  const { server, page, open, press, text } = tab;
  await server.fill("builds", 1, 1);
  await open("#r/elsewhere");
  await filter(page).fill("uild");
  await eventually(() => text("#room-create"), "Create the room uild");
  await press("Enter");
  await page.keyboard.type("into the room\n");
  await eventually(() => server.messages("builds", "from=human"), ["human: into the room"]);

  await filter(page).fill("brand-new");
  await press("Enter");
  await eventually(() => text("#room-create"), "Create the room brand-new");
  assert.equal(await text("#room-name"), "builds");
  await press("ArrowDown", "Enter");
  await page.keyboard.type("first\n");
  await eventually(() => server.messages("brand-new"), ["human: first"]);
});

scenario(
  "a phone's back arrow goes up a level and adds no history",
  { viewport: PHONE, hasTouch: true },
  async (tab) => {
    const { server, page, open, visible } = tab;
    const showing = async () => {
      const shown = [];
      for (const view of [".sidebar", "#room-view", ".note-list", "#note"]) if (await visible(view)) shown.push(view);
      return shown;
    };
    const tapBack = () => page.getByRole("button", { name: "Back" }).tap();
    await server.fill("lobby", 1, 1);
    await server.note("team/plan", "ship");
    await open();
    await eventually(showing, ["#room-view"]);
    await tapBack();
    await eventually(showing, [".sidebar"]);
    await page.locator('.room[value="lobby"]').tap();
    await eventually(showing, ["#room-view"]);
    await tapBack();
    await eventually(showing, [".sidebar"]);
    await page.goBack();
    assert.equal(page.url(), "about:blank");

    await open("#kv/team/plan");
    await eventually(showing, ["#note"]);
    await tapBack();
    await eventually(showing, [".note-list"]);
    await tapBack();
    await eventually(showing, [".sidebar"]);
  },
);

scenario("on a phone, long names are shown whole and the gauges line up", { viewport: PHONE }, async (tab) => {
  const { server, page, open, text, texts } = tab;
  const rooms = ["1", "2", "3"].map((end) => `integration-tests-for-the-storage-layer-shard-0${end}`);
  const nick = "the-nightly-runner-for-the-storage-layer-on-xfs";
  const topic = "Nightly runs of the storage layer on every supported file system, with the owner of each failure";
  const assertWhole = async (selector) => {
    const isCut = (element) => element.scrollWidth > element.clientWidth || element.scrollHeight > element.clientHeight;
    for (const element of await page.locator(selector).all()) {
      assert.ok(await element.isVisible(), selector);
      assert.equal(await element.evaluate(isCut), false, await element.textContent());
    }
  };
  for (const room of rooms) await server.say(room, nick, "x".repeat(4000));
  await server.note(`topic/${rooms[0]}`, topic);
  await open("#rooms");
  await eventually(async () => (await texts(".room-title")).sort(), ["events", ...rooms]);
  await assertWhole(".room-title");
  const bottoms = await page
    .locator(".gauge")
    .evaluateAll((all) => all.map((one) => one.getBoundingClientRect().bottom));
  assert.deepEqual(bottoms, Array(3).fill(bottoms[0]));

  await open(`#r/${rooms[0]}`);
  await eventually(() => texts("#messages .author"), [`~${nick}`]);
  assert.equal(await text("#room-topic"), topic);
  await assertWhole("#room-name, #room-topic, #messages .author");
});
