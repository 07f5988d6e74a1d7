// The page says how current it is, when a stream or every reply is held up.

import assert from "node:assert/strict";
import { eventually, everyday } from "./support/harness.js";

const STREAMS = /^GET \/watch.*format=sse/;

everyday("a stream that goes silent is not called live, and its messages come without it", {}, async (tab) => {
  const { server, link, openLive, text, seqs } = tab;
  await openLive("#r/lobby");
  link.stall(STREAMS);
  await server.fill("lobby", 1, 1);
  await eventually(() => text("#room-state"), "Polling");
  await eventually(seqs, [1]);
  // The first question beside the stream has settled it.
  assert.equal(link.matching(/^GET \/watch.*limit=1&/).length, 1);
});

everyday("behind a proxy that holds every stream back, a board says so and stays current", {}, async (tab) => {
  const { server, link, open, text, texts } = tab;
  link.hold(STREAMS);
  await server.note("board/t1", "todo write it");
  await open("#kv/board");
  await eventually(() => texts("#column-todo .key-name"), ["t1"]);
  await server.fetch("/take/board/ada");
  await eventually(() => texts("#column-held .key-name"), ["t1"]);
  assert.equal(await text("#notes-state"), "Polling");
});

everyday("replies that are all 4 s late are called slow, and raise no banner", { delayMs: 4000 }, async (tab) => {
  const { link, open, text } = tab;
  await open("#r/lobby");
  const banners = await tab.recordTexts("#trouble-text");
  await eventually(() => text("#room-state"), "Slow");
  const answeredPulses = () => link.matching(/healthz/).filter(({ isOpen }) => !isOpen).length;
  const before = answeredPulses();
  await eventually(() => answeredPulses() > before);
  assert.deepEqual(await banners(), [""]);
  assert.equal(await text("#room-state"), "Slow");
});
