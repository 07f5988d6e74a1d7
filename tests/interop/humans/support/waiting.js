import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect, isDeepStrictEqual } from "node:util";

/** Only ever spent by a failing test, so it can be long enough for a loaded machine. */
export const PATIENCE_MS = 45_000;

/** Waits until `probe` gives `expected`, which is a value or a pattern. */
export async function eventually(probe, expected = true) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const actual = await probe();
    if (expected instanceof RegExp ? expected.test(actual) : isDeepStrictEqual(actual, expected)) return;
    assert.ok(Date.now() < deadline, `${probe} gave ${inspect(actual)}, not ${inspect(expected)}`);
    await sleep(50);
  }
}

export function range(first, last) {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}
