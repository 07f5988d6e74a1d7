// The banner that says why reading is held up, and the check that notices a server which has gone silent.

/** After this much silence the page asks for a sign of life. It waits as long again for the answer, on a quick link. */
const PULSE_MS = 3000;
/** A link is called slow if a reply takes this long to begin. */
const SLOW_MS = 2500;

/**
 * The reads that are failing now, by a token of each. The banner shows the first.
 * @type {Map<symbol, {words: string, retryAt: number}>}
 */
const troubles = new Map();
let countdownTimer = 0;
/** How long the latest reply took to begin, of those that the server does not hold. */
let latencyMs = 0;

/** @param {number} ms */
function noteLatency(ms) {
  const wasSlow = isLinkSlow();
  latencyMs = ms;
  if (isLinkSlow() !== wasSlow) showTrouble();
}

function isLinkSlow() {
  return latencyMs > SLOW_MS;
}

/**
 * @param {symbol} token
 * @param {string} words
 * @param {number} delayMs Until the next attempt.
 */
function noteTrouble(token, words, delayMs) {
  troubles.set(token, { words, retryAt: performance.now() + delayMs });
  showTrouble();
}

/** @param {symbol} token */
function clearTrouble(token) {
  if (troubles.delete(token)) showTrouble();
}

function showTrouble() {
  const [trouble] = troubles.values();
  const seconds = trouble ? (trouble.retryAt - performance.now()) / 1000 : 0;
  const countdown = seconds > 0 ? `Trying again in ${durationLabel(seconds)}.` : "Trying again…";
  setText("#trouble-text", trouble?.words ?? "");
  setText("#trouble-countdown", trouble ? countdown : "");
  clearTimeout(countdownTimer);
  if (seconds > 0) countdownTimer = setTimeout(showTrouble, 500);
  window.dispatchEvent(new Event("trouble"));
}

/** A frozen server and a quiet room look alike on a stream. /healthz tells them apart, and costs no budget. */
async function watchPulse() {
  const token = Symbol("pulse");
  for (;;) {
    await pause(PULSE_MS, FOREVER);
    const visible = await whenVisible(FOREVER);
    const askedAt = performance.now();
    if (askedAt - lastHeardAt < PULSE_MS && !troubles.has(token)) continue;
    const timer = setTimeout(() => {
      // On a slow link the answer may be queued behind a large reply, which is a sign of life too.
      if (lastHeardAt < askedAt) noteTrouble(token, "The server is not answering.", 0);
    }, PULSE_MS + latencyMs);
    const reply = await request("/healthz", {}, { signal: visible });
    clearTimeout(timer);
    if (visible.aborted) continue;
    if (reply.status === 0) {
      noteTrouble(token, refusalWords(reply), PULSE_MS);
    } else if (troubles.has(token)) {
      clearTrouble(token);
      window.dispatchEvent(new Event("recovered"));
    }
  }
}
