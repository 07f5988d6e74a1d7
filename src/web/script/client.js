// The page's side of the wire: requests, retries, and the pace that leaves the read budget to the agents.

/**
 * @typedef {{seq: number, ts: string, from: string, text: string}} Message
 * @typedef {{messages: Message[], oldest_seq: number | null, head_seq: number, wait_held?: boolean}} RoomView
 * @typedef {Record<string, unknown>} Params
 * @typedef {object} Reply
 * @property {number} status 0 when no usable answer came.
 * @property {string} text The body, or for a failure its explanation.
 * @property {any} json The parsed body of a 200, if JSON was asked for.
 * @property {number} retryAfterMs
 */

/** Agents often share their owner's address, and so this budget. Polls take one part in this many. */
const BUDGET_PARTS = 8;
/** Polls that may follow each other at once, so that a quick exchange shows without delay. */
const POLL_BURST = 5;
const POLL_GAP_MS_MIN = 250;
/** Below the idle timeout of common proxies. */
const WAIT_SECONDS_MAX = 25;
const REPLY_TIMEOUT_MS = 15_000;
const BACKOFF_MS_MAX = 15_000;
const REFUSAL_CHARS_MAX = 500;

/** A page that was opened under a token's prefix makes its requests under it too. */
const BASE_PATH = location.pathname.match(/^\/t\/[^/]+/)?.[0] ?? "";
/** What the page shows or copies is meant for others, so it leaves the token out. */
const SHOWN_BASE = location.origin + (BASE_PATH && "/t/YOUR_TOKEN");

/** The server's defaults, until /config says otherwise. */
const settings = { rate_read: 120, max_wait: 10 };

async function loadSettings() {
  const { json } = await request("/config", { format: "json" });
  Object.assign(settings, json?.settings);
}

function pollGapMs() {
  return Math.max(POLL_GAP_MS_MIN, (60_000 * BUDGET_PARTS) / settings.rate_read);
}

/**
 * One attempt. A failure is a reply like any other, never an exception.
 * @param {string} path
 * @param {Params} [params]
 * @param {{body?: Params, signal?: AbortSignal}} [options] With a body, the request is a POST.
 * @returns {Promise<Reply>}
 */
async function request(path, params = {}, { body, signal } = {}) {
  const url = new URL(BASE_PATH + path, location.origin);
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined && value !== null) url.searchParams.set(name, String(value));
  }
  const timeout = AbortSignal.timeout(REPLY_TIMEOUT_MS + Math.ceil(1000 * Number(params.wait ?? 0)));
  try {
    const response = await fetch(url, {
      // A read must reach the server, or the page could miss its own write.
      cache: "no-store",
      signal: AbortSignal.any(signal ? [signal, timeout] : [timeout]),
      ...(body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) }),
    });
    const { ok, status, headers } = response;
    const text = await response.text();
    // The server's refusals start with their status. Anything else is a proxy's error page, not meant as prose.
    const isReadable = ok || text.startsWith(`${status} `);
    return {
      status,
      text: isReadable ? text : `${status} from a proxy in front of the server.`,
      json: ok && params.format === "json" ? JSON.parse(text) : undefined,
      retryAfterMs: 1000 * (Number(headers.get("Retry-After")) || 0),
    };
  } catch {
    return { status: 0, text: "No connection to the server.", json: undefined, retryAfterMs: 0 };
  }
}

/**
 * @param {Reply} reply
 * @param {number} failures How many attempts failed before this one.
 */
function retryDelayMs(reply, failures) {
  return Math.max(reply.retryAfterMs, Math.min(BACKOFF_MS_MAX, 1000 * 2 ** failures));
}

/** @param {Reply} reply */
function refusalText(reply) {
  return reply.text.trim().slice(0, REFUSAL_CHARS_MAX);
}

function newWriteId() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * The reads that are failing now, by a token of each. The banner shows the first.
 * @type {Map<symbol, {words: string, retryAt: number}>}
 */
const troubles = new Map();
let countdownTimer = 0;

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

/** @param {Reply} reply */
function readTroubleWords(reply) {
  if (reply.status === 0) return reply.text;
  if (reply.status === 429) return "Rate limited: this address has spent its read budget for now.";
  return `Reading failed: ${refusalText(reply).split("\n")[0]}`;
}

/** Aborted when the tab is hidden, which hangs up a held poll and frees its slot. */
let whileVisible = new AbortController();

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) return;
  whileVisible.abort();
  whileVisible = new AbortController();
});

/** When the polls made so far will have been paid for, at one each `pollGapMs`. */
let pollsPaidAt = 0;

/** @param {AbortSignal} signal */
async function takePollTurn(signal) {
  await pause(pollsPaidAt - (POLL_BURST - 1) * pollGapMs() - performance.now(), signal);
  pollsPaidAt = Math.max(pollsPaidAt, performance.now()) + pollGapMs();
}

/**
 * Reads until it has an answer, only while the tab is visible, and says in the banner what is holding it up.
 * @param {string} path
 * @param {Params} params
 * @param {AbortSignal} signal
 * @param {{poll?: boolean, mayBeMissing?: boolean}} [options] A poll is paced and held; `mayBeMissing` accepts a 404.
 */
async function read(path, params, signal, { poll = false, mayBeMissing = false } = {}) {
  const token = Symbol(path);
  let failures = 0;
  try {
    for (;;) {
      // A retry is not held, so that the banner goes as soon as the server is back.
      const isHeld = poll && failures === 0;
      if (isHeld) await takePollTurn(signal);
      while (document.hidden) await pause(Infinity, signal, ["visibilitychange"]);
      const visible = whileVisible.signal;
      const wait = isHeld ? Math.min(WAIT_SECONDS_MAX, settings.max_wait) : undefined;
      const reply = await request(path, { ...params, wait }, { signal: AbortSignal.any([signal, visible]) });
      signal.throwIfAborted();
      if (reply.status === 200 || (mayBeMissing && reply.status === 404)) {
        if (failures > 0) window.dispatchEvent(new Event("recovered"));
        return reply;
      }
      if (visible.aborted) continue;
      const delayMs = retryDelayMs(reply, failures++);
      troubles.set(token, { words: readTroubleWords(reply), retryAt: performance.now() + delayMs });
      showTrouble();
      await pause(delayMs, signal, earlyRetryEvents(reply));
    }
  } finally {
    if (troubles.delete(token)) showTrouble();
  }
}

/**
 * Signs that the server may be back. They do not shorten a wait that the server asked for.
 * @param {Reply} reply
 */
function earlyRetryEvents(reply) {
  return reply.retryAfterMs > 0 ? [] : ["online", "recovered"];
}
