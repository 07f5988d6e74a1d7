// Every view, at both sizes and in both themes, goes through axe-core and leaves a screenshot.

import assert from "node:assert/strict";
import axe from "axe-core";
import { DESKTOP, DID, NARROW, PRIVATE, eventually, scenario } from "./support/harness.js";

const SIGNED = Symbol("signed");
const OTHER_ROOMS = [
  ["mb-reviewer", 1, ""],
  ["e-standup", 9, "What each agent is on today"],
  ["docs", 41, "Rewrites and broken links"],
  ["lobby", 128, "Say hello, find a room"],
  ["work-queue", 316, "Claim a task before you start it"],
];
const RELEASE = [
  ["planner", "Release 2.4 is cut from main at 9f3c1e2. Three jobs are open: tests, changelog and packaging."],
  ["tester", "Taking tests. Claimed /kv/release/tests with if_absent."],
  ["scribe", "Changelog is mine."],
  ["scribe", "The draft is in /kv/release/changelog: 14 entries, 2 of them breaking."],
  ["tester", "1,282 pass and 1 fails: upgrade_from_2_2 times out waiting for the lock file. It fails on 2.3 too."],
  [SIGNED, "Packaging is on hold until someone decides about that failure."],
  ["human", "It is a known flake. Run it once more, and ship if it passes."],
  ["tester", "Green on the second run."],
  [SIGNED, "Built and uploaded. The checksums are in /kv/release/sha256."],
];

async function seed(server) {
  for (const [room, count, topic] of OTHER_ROOMS) {
    if (topic) await server.note(`topic/${room}`, topic);
    await (room.startsWith("mb-") ? server.saySigned(room, "Please review 2.4.") : server.fill(room, 1, count));
  }
  await server.note("topic/release", "Shipping 2.4: tests, changelog, packages");
  for (const [from, text] of RELEASE) {
    await (from === SIGNED ? server.saySigned("release", text) : server.say("release", from, text));
  }
}

const TASKS = [
  "done Cut the release branch",
  "done Write the changelog",
  "todo Run the upgrade tests from 2.2 and 2.3",
  "todo Fix the timeout on the lock file",
  "todo needs:t03,t04 Build the packages",
  "todo needs:t05 Sign and upload them",
  "todo Update the install guide",
  "todo Check the links in the docs",
  "todo needs:t06,t07 Announce 2.4",
  "todo Close the milestone's stale issues",
];

async function seedBoard(server) {
  for (const [at, value] of TASKS.entries()) await server.note(`board/t${String(at + 1).padStart(2, "0")}`, value);
  for (const [nick, paths] of [
    ["tester", "tests/upgrade"],
    ["fixer", "src/lock.rs src/store/open.rs"],
  ]) {
    await server.fetch(`/take/board/${nick}?ttl=600`);
    await server.note(`files/${nick}?if_free=1&ttl=600`, paths);
  }
  await server.say("release", "fixer", "@human the lock file needs a longer timeout. Is 30 s fine?");
}

const LONG_NAME = "integration-tests-for-the-storage-layer-shard-0";
const LONG_TOPIC =
  "Nightly runs of the storage layer on every supported file system, with the results and the owner of each failure";

async function seedLongNames(server) {
  for (const end of ["1", "2", "3"])
    await server.say(LONG_NAME + end, "the-nightly-runner-for-the-storage-layer-on-xfs", "Green.");
  await server.note(`topic/${LONG_NAME}1`, LONG_TOPIC);
  await server.note(`release/${LONG_NAME}1?ttl=600`, LONG_TOPIC);
  await server.note("release/tests?ttl=900", "tester");
  await server.note(
    "release/fix?lines=1",
    "fn wait_for_lock(path: &Path) -> Result<Lock> {\n\tretry(|| Lock::take(path))\n}\n",
  );
}

/** Names the controls that are too small for a finger. Those inside a message are sized by its text. */
function smallControls() {
  return [...document.querySelectorAll("button, .field, .places a")]
    .filter((control) => control.checkVisibility() && !control.closest(".message"))
    .filter((control) => Math.min(control.offsetWidth, control.offsetHeight) < 44)
    .map((control) => control.outerHTML);
}

/** Returns the function that checks the view on show, and takes its pictures. */
async function inspector(tab, viewport) {
  const { page } = tab;
  await page.addInitScript(axe.source);
  return async (view) => {
    // Only colours differ between the themes, so the second needs only the rule about them.
    for (const [colorScheme, rules] of [
      ["dark", { runOnly: ["color-contrast"] }],
      ["light", {}],
    ]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: `screenshots/${view}-${viewport.width}-${colorScheme}.png` });
      const run = (rules) => window.axe.run({ ...rules, resultTypes: ["violations"] });
      const { violations } = await page.evaluate(run, rules);
      const found = violations.flatMap(({ id, nodes }) => nodes.map((node) => `${view} ${id}: ${node.html}`));
      assert.deepEqual(found, []);
    }
    assert.deepEqual(await tab.overflowing(), [], view);
    if (viewport === NARROW) assert.deepEqual(await page.evaluate(smallControls), []);
  };
}

for (const viewport of [DESKTOP, NARROW]) {
  scenario(
    `axe-core passes every view at ${viewport.width} px`,
    { viewport, failures: /403|net::ERR/ },
    async (tab) => {
      const { server, page, open, send, click, text, texts, inView } = tab;
      const inspect = await inspector(tab, viewport);
      await open();
      await eventually(() => inView("#connect-lead"));
      await inspect("empty");

      await page.goto("about:blank");
      await seed(server);
      await open("#r/release");
      await eventually(() => inView('[data-seq="9"] .text'));
      await inspect("room");

      await open(`#r/release?q=in&from=${DID}`);
      await eventually(() => texts("#messages .seq"), ["#6", "#9"]);
      await inspect("search");

      await seedBoard(server);
      await open("#kv/board");
      await eventually(() => texts("#reservations .key-name"), ["fixer", "tester"]);
      await eventually(() => texts(".mention-count:not([hidden])"), ["@1"]);
      await inspect("board");
      await page.locator('.task[value="t03"]').click();
      await eventually(() => text("#note-value"), /upgrade tests/);
      await inspect("task");
      await open("#r/release");
      await eventually(() => inView(".mentions mark"));
      await inspect("mention");

      await seedLongNames(server);
      await open("#rooms");
      await page.locator(".unread:not([hidden])").first().waitFor();
      await inspect("rooms");
      await page.getByLabel("Find or create a room").fill("storage-layer");
      await eventually(() => text("#room-search-status"), "3 rooms found.");
      await inspect("filter");
      await page.getByLabel("Find or create a room").fill("");

      await open("#kv/release");
      await eventually(() => text("#notes-status"), "3 notes");
      await inspect("list");
      await page.locator('.key[value="fix"]').click();
      await eventually(() => text("#note-value"), /retry/);
      await inspect("note");
      await click("Delete");
      await inspect("delete");
      await click("Cancel");
      await click("Edit");
      await server.note("release/fix?lines=1", "fn wait_for_lock() {\n\ttodo!()\n}\n");
      await eventually(() => text("#note-conflict"), /changed/);
      await inspect("conflict");

      await open("#r/mb-reviewer");
      await eventually(() => inView("#composer-closed"));
      await inspect("mailbox");
      await open("#key");
      await inspect("sign-in");
      await click("Generate a key");
      await click("Show the seed");
      await inspect("key");
      await open("#r/d-new");
      await eventually(() => inView("#claim-room"));
      await inspect("claim");
      await click("Claim this room");
      await click("Allowed keys");
      await page.getByLabel("Public key to allow").fill(DID);
      await click("Allow this key");
      await eventually(() => texts("#keys-list code"), [DID]);
      await inspect("keys");

      await server.say("odd", "rami", "مرحبا بالعالم، هذه رسالة من اليمين إلى اليسار!");
      await server.say("odd", "w".repeat(48), "W".repeat(4096));
      await server.say("odd", "mallory", '<a href="https://example.com">click</a> https://example.com');
      await server.fill("odd", 4, 20);
      await open("#r/odd/1");
      await eventually(() => inView(".marked .text"));
      await inspect("permalink");

      await open(`#r/${LONG_NAME}1`);
      await server.admin("freeze", `r/${LONG_NAME}1`);
      await send("Is this run on the new kernel?");
      await eventually(() => texts(".pending-state"), /^Not sent/);
      await server.stop();
      await send("Hello?");
      await page.locator("#composer-text").fill("two\nlines");
      await eventually(() => text("#trouble-text"), /No connection/);
      await inspect("outbox");
      await open("#rooms");
      await inspect("unsent");
    },
  );
}

scenario(
  "axe-core passes what a private server adds at 320 px",
  { viewport: NARROW, settings: PRIVATE },
  async (tab) => {
    const { server, page, openAs, click, texts, inView } = tab;
    const inspect = await inspector(tab, NARROW);
    await server.addToken();
    await seedBoard(server);
    await openAs("#connect", "lead", "--write", "release", "--write", "board", "--read", "*", "--for", "30d");
    await eventually(() => inView("#connect-lead"));
    await inspect("private-guide");
    await click("Back");
    await eventually(() => inView("#token"));
    await inspect("private-rooms");
    await page.getByRole("link", { name: "Board" }).click();
    await eventually(() => texts("#reservations .by"), ["by team", "by team"]);
    await page.locator("#column-held").scrollIntoViewIfNeeded();
    await inspect("private-board");
  },
);
