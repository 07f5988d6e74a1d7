// The page's side of the wire: requests, retries, and the pace that leaves the read budget to the agents.

/**
 * @typedef {{seq: number, ts: string, from: string, text: string, sig?: string, by?: string, redacted?: boolean}} Message
 * @typedef {object} RoomView
 * @property {string} room
 * @property {Message[]} messages
 * @property {number | null} first_seq
 * @property {number} last_seq
 * @property {number | null} oldest_seq
 * @property {number} head_seq
 * @property {[number, number] | null} [searched]
 * @typedef {Record<string, unknown>} Params
 * @typedef {object} Reply
 * @property {number} status 0 when no usable answer came.
 * @property {string} text The body, or for a failure its explanation.
 * @property {any} [json] The parsed body of a 200, if JSON was asked for.
 * @property {number} retryAfterMs
 * @property {Problem} [problem] The server's own refusal.
 * @property {boolean} [isFromProxy]
 * @typedef {object} Problem
 * @property {string} code
 * @property {string} detail
 * @property {string} [field]
 * @property {string} [bucket]
 * @property {string} [last_nonce]
 * @property {number} [rev] Of the note whose condition was lost.
 * @property {string | null} [value] Of that note.
 */

/** Agents often share their owner's address, and so this budget. Polls take one part in this many. */
const BUDGET_PARTS = 8;
/** Polls that may follow each other at once, so that a quick exchange shows without delay. */
const POLL_BURST = 5;
const POLL_GAP_MS_MIN = 500;
/** Below the idle timeout of common proxies. */
const WAIT_SECONDS_MAX = 25;
/** A reply may take any time on a slow link, but not be silent for longer than this. */
const SILENCE_MS_MAX = 15_000;
const BACKOFF_MS_MAX = 15_000;
const PROBLEM_JSON = "application/problem+json";

/** The server's defaults, until /config says otherwise. */
const settings = { rate_read: 120, max_wait: 10 };

/** When the last bytes of any reply came. */
let lastHeardAt = 0;

async function loadSettings() {
  const { json } = await request("/config", { format: "json" });
  Object.assign(settings, json?.settings);
  window.dispatchEvent(new Event("configured"));
}

function pollGapMs() {
  return Math.max(POLL_GAP_MS_MIN, (60_000 * BUDGET_PARTS) / settings.rate_read);
}

/**
 * Waits for as long as the budget needs for some polls.
 * @param {number} polls
 * @param {AbortSignal} signal
 * @param {string[]} [events] These end the wait early.
 */
function pauseForPolls(polls, signal, events = []) {
  return pause(polls * pollGapMs(), signal, ["configured", ...events]);
}

/**
 * One attempt. A failure is a reply like any other, never an exception.
 * @param {string} path
 * @param {Params} [params]
 * @param {object} [options]
 * @param {Params} [options.body] With a body, the request is a POST.
 * @param {AbortSignal} [options.signal]
 * @param {number} [options.heldMs] How long the server may rightly say nothing.
 * @param {(piece: string) => void} [options.onPiece] Takes the body of a success as it comes, in place of `text`.
 * @returns {Promise<Reply>}
 */
async function request(path, params = {}, { body, signal = FOREVER, heldMs = 0, onPiece } = {}) {
  const url = new URL(BASE_PATH + path, location.origin);
  for (const [name, value] of Object.entries(params)) {
    if (value !== undefined && value !== null) url.searchParams.set(name, String(value));
  }
  const silence = new AbortController();
  const startTimer = () => setTimeout(() => silence.abort(), SILENCE_MS_MAX + heldMs);
  let timer = startTimer();
  const sentAt = performance.now();
  try {
    const response = await fetch(url, {
      // A read must reach the server, or the page could miss its own write.
      cache: "no-store",
      signal: AbortSignal.any([signal, silence.signal]),
      headers: { Accept: `${PROBLEM_JSON}, */*`, ...(body && { "Content-Type": "application/json" }) },
      ...(body && { method: "POST", body: withoutTokens(JSON.stringify(body)) }),
    });
    if (heldMs === 0) noteLatency(performance.now() - sentAt);
    let text = "";
    for await (const piece of piecesOf(response)) {
      clearTimeout(timer);
      timer = startTimer();
      lastHeardAt = performance.now();
      if (response.ok && onPiece) onPiece(piece);
      else text += piece;
    }
    const reply = toReply(response, text, params.format === "json");
    if (reply.problem?.code === "out_of_scope") window.dispatchEvent(new Event("rights-in-doubt"));
    return reply;
  } catch {
    return { status: 0, text: "No connection to the server.", retryAfterMs: 0 };
  } finally {
    clearTimeout(timer);
  }
}

/** @param {Response} response */
async function* piecesOf(response) {
  const reader = response.body?.getReader();
  const decoder = new TextDecoder();
  while (reader) {
    const { done, value } = await reader.read();
    if (done) return;
    yield decoder.decode(value, { stream: true });
  }
}

/**
 * @param {Response} response
 * @param {string} text
 * @param {boolean} isJson
 * @returns {Reply}
 */
function toReply({ ok, status, headers }, text, isJson) {
  /** @type {Problem | undefined} */
  const problem = headers.get("Content-Type") === PROBLEM_JSON ? JSON.parse(text) : undefined;
  // Any other failure is a proxy's error page, not meant as prose.
  const isFromProxy = !ok && !problem;
  return {
    status,
    text: isFromProxy ? `${status} from a proxy in front of the server.` : (problem?.detail ?? text),
    problem,
    json: ok && isJson ? JSON.parse(text) : undefined,
    retryAfterMs: 1000 * (Number(headers.get("Retry-After")) || 0),
    isFromProxy,
  };
}

/**
 * @param {Reply} reply
 * @param {number} failures How many attempts failed before this one.
 */
function retryDelayMs(reply, failures) {
  return Math.max(reply.retryAfterMs, Math.min(BACKOFF_MS_MAX, 1000 * 2 ** failures));
}

/**
 * Signs that the server may be back. They do not shorten a wait that the server asked for.
 * @param {Reply} reply
 */
function earlyRetryEvents(reply) {
  return reply.retryAfterMs > 0 ? [] : ["online", "recovered"];
}

/** Aborted when the tab is hidden, which hangs up a held poll or a stream and frees its slot. */
let whileVisible = new AbortController();

document.addEventListener("visibilitychange", () => {
  if (!document.hidden) return;
  whileVisible.abort();
  whileVisible = new AbortController();
});

/**
 * Waits until the tab is visible.
 * @param {AbortSignal} signal
 * @returns {Promise<AbortSignal>} Aborted with `signal`, or when the tab is next hidden.
 */
async function whenVisible(signal) {
  while (document.hidden) await pause(Infinity, signal, ["visibilitychange"]);
  return AbortSignal.any([signal, whileVisible.signal]);
}

/** When the polls made so far will have been paid for, at one each `pollGapMs`. */
let pollsPaidAt = 0;

/** @param {AbortSignal} signal */
async function takePollTurn(signal) {
  await pause(pollsPaidAt - (POLL_BURST - 1) * pollGapMs() - performance.now(), signal);
  pollsPaidAt = Math.max(pollsPaidAt, performance.now()) + pollGapMs();
}

/**
 * Reads JSON until it has an answer, only while the tab is visible, and says in the banner what is holding it up.
 * @param {string} path
 * @param {Params} params
 * @param {AbortSignal} signal
 * @param {object} [options]
 * @param {boolean} [options.poll] A poll is paced, and held by the server.
 * @param {string} [options.givesUpOn] The code of a refusal that no retry would mend. The result is then undefined.
 * @returns {Promise<any>}
 */
async function read(path, params, signal, { poll = false, givesUpOn } = {}) {
  const token = Symbol(path);
  let failures = 0;
  try {
    for (;;) {
      // A retry is not held, so that the banner goes as soon as the server is back.
      const isHeld = poll && failures === 0;
      if (isHeld) await takePollTurn(signal);
      const visible = await whenVisible(signal);
      const wait = isHeld ? Math.min(WAIT_SECONDS_MAX, settings.max_wait) : undefined;
      const options = { signal: visible, heldMs: 1000 * (wait ?? 0) };
      const reply = await request(path, { ...params, wait, format: "json" }, options);
      signal.throwIfAborted();
      if (reply.status === 200) {
        if (failures > 0) window.dispatchEvent(new Event("recovered"));
        return reply.json;
      }
      if (reply.problem && reply.problem.code === givesUpOn) return undefined;
      if (visible.aborted) continue;
      const delayMs = retryDelayMs(reply, failures++);
      noteTrouble(token, refusalWords(reply), delayMs);
      await pause(delayMs, signal, earlyRetryEvents(reply));
    }
  } finally {
    clearTrouble(token);
  }
}
