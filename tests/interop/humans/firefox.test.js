// The main flows in Firefox. Playwright drives only its own build of that, so these use Puppeteer.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import puppeteer from "puppeteer-core";
import { DID, SEED, Server } from "./support/server.js";
import { PATIENCE_MS, eventually, range } from "./support/waiting.js";

const browser = await puppeteer.launch({
  browser: "firefox",
  executablePath: process.env.FIREFOX,
  timeout: 2 * PATIENCE_MS,
  // With no name resolution, none of the browser's own services is contacted.
  extraPrefsFirefox: { "network.dns.disabled": true },
});
after(() => browser.close());

function scenario(name, body) {
  test(`in Firefox, ${name}`, async (t) => {
    const context = await browser.createBrowserContext();
    t.after(() => context.close());
    const server = await Server.for(t);
    server.link.delayMs = 150;
    const page = await context.newPage();
    page.setDefaultTimeout(PATIENCE_MS);
    await page.setViewport({ width: 1280, height: 800 });
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    const texts = (selector) => page.$$eval(selector, (all) => all.map((element) => element.textContent));
    await body({
      server,
      page,
      texts,
      open: (hash) => page.goto(`${server.url.replace("localhost", "127.0.0.1")}/humans${hash}`),
      click: (selector) => page.locator(selector).click(),
    });
    assert.deepEqual(errors, []);
  });
}

scenario("a room is found, followed, posted in and searched", async ({ server, page, open, click, texts }) => {
  await server.fill("the-lobby", 1, 200);
  await open("#r/elsewhere");
  await page.type("#room-filter", "lobb\n");
  await eventually(() => texts("#room-name, #room-state"), ["the-lobby", "Live"]);
  server.link.dropReply(/^POST/);
  await page.keyboard.type("ok\nship it\n");
  await eventually(() => texts(".pending"), []);
  assert.deepEqual(await server.messages("the-lobby", "from=human"), ["human: ok", "human: ship it"]);
  await server.say("the-lobby", "ada", "shipped");
  await eventually(async () => (await texts("#log .text")).slice(-3), ["ok", "ship it", "shipped"]);
  await page.screenshot({ path: "screenshots/room-firefox.png" });

  const topOfRow = () => page.$eval('[data-seq="125"] .text', (text) => text.getBoundingClientRect().top);
  const release = server.link.hold(/before=/);
  await page.$eval("#log", (log) => (log.scrollTop = 0));
  const top = await topOfRow();
  release();
  await eventually(
    () => texts("#messages .seq"),
    range(41, 203).map((seq) => `#${seq}`),
  );
  assert.ok(Math.abs((await topOfRow()) - top) <= 1);

  await click("#search-toggle");
  await page.keyboard.type("SHIP\n");
  await eventually(() => texts("#log .text"), ["ship it", "shipped"]);
});

scenario("a seed signs a post, and a note is edited", async ({ server, page, open, click, texts }) => {
  await server.note("team/plan", "ship");
  await open("#key");
  await page.type("#seed-input", `${SEED}\n`);
  await eventually(() => texts("#key-did"), [DID]);
  await page.type("#room-filter", "/r/mb-ada\nhello\n");
  await eventually(() => server.messages("mb-ada"), [`${DID}: hello`]);

  await click('a[href="#kv"]');
  await page.type("#notes-path", "team/plan\n");
  await eventually(() => texts("#note-value"), ["ship"]);
  await click("#note-edit");
  await page.keyboard.type("\nsoon");
  await server.note("team/plan", "wait");
  await eventually(() => texts("#note-conflict"), /changed by someone else/);
  await page.screenshot({ path: "screenshots/conflict-firefox.png" });
  await click("#note-replace");
  await eventually(() => server.value("team/plan"), "ship\nsoon");
});

scenario("a task is added, taken by an agent and marked done", async ({ server, page, open, click, texts }) => {
  await open("#kv/board?as=board");
  await page.locator("#task-text").fill("write the parser");
  await page.keyboard.press("Enter");
  await eventually(() => texts("#column-todo .task-text"), ["write the parser"]);
  await server.fetch("/take/board/ada");
  await eventually(() => texts("#column-held .task-holder"), ["~ada"]);
  await page.screenshot({ path: "screenshots/board-firefox.png" });
  await click(".task-finish");
  await click("#confirm-yes");
  await eventually(() => texts("#column-done .key-name"), ["t001"]);
});
