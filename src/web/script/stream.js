// Following `/watch`: as one stream of events, or by polling while no stream is to be had or trusted.

/** A burst of events is gathered for this long, so that the page is laid out once for many. */
const GATHER_MS = 30;
/** The server sends an event after this much silence. */
const STREAM_SILENCE_MS = 15_000;
/** After this much silence, the page asks the server whether the stream is holding anything back. */
const STREAM_DOUBT_MS = 5000;
/** What the server has when it is asked may still be on its way in the stream for this long, on a quick link. */
const STREAM_GRACE_MS = 1000;
const STREAM_RETRY_MS_MAX = 60_000;

/**
 * @typedef {{name: string, id: string, data: any}} StreamEvent
 * @typedef {"Loading" | "Live" | "Polling"} StreamState
 * @typedef {object} Source What is followed. It keeps its own cursors.
 * @property {() => Params} params Those of `/watch`, from where the source has got to.
 * @property {(events: StreamEvent[]) => boolean} take Returns false if the source must catch up before it goes on.
 * @property {() => Promise<void>} catchUp Reads what is new without a stream.
 * @property {(state: StreamState) => void} onState
 */

/**
 * @param {Source} source
 * @param {AbortSignal} signal
 */
async function follow(source, signal) {
  let failures = 0;
  let streamDueAt = 0;
  window.addEventListener("recovered", () => (streamDueAt = 0), { signal });
  for (;;) {
    if (performance.now() >= streamDueAt && !document.hidden) {
      const hasServed = await new Stream(source).run(signal);
      if (hasServed) window.dispatchEvent(new Event("rights-in-doubt"));
      failures = hasServed ? 0 : failures + 1;
      streamDueAt = failures && performance.now() + Math.min(STREAM_RETRY_MS_MAX, STREAM_DOUBT_MS * 2 ** failures);
      source.onState(failures ? "Polling" : "Loading");
    }
    await takePollTurn(signal);
    await source.catchUp();
  }
}

/**
 * One connection. EventSource would hide both why a stream was refused and how long it has been silent, so the
 * events are parsed here.
 */
class Stream {
  #source;
  #hangUp = new AbortController();
  #unparsed = "";
  /** @type {StreamEvent[]} */
  #gathered = [];
  #timer = 0;
  #heardAt = performance.now();
  /** Whether it has opened, and has not since been caught holding something back. */
  #isTrusted = false;

  /** @param {Source} source */
  constructor(source) {
    this.#source = source;
  }

  /**
   * Follows the stream to its end.
   * @param {AbortSignal} signal
   * @returns {Promise<boolean>} False if the server or a proxy would not give a stream that works.
   */
  async run(signal) {
    const visible = await whenVisible(signal);
    const open = AbortSignal.any([visible, this.#hangUp.signal]);
    open.addEventListener("abort", () => clearTimeout(this.#timer));
    spawn(this.#guard(open));
    const options = { signal: open, heldMs: STREAM_SILENCE_MS, onPiece: this.#onPiece.bind(this) };
    await request("/watch", { ...this.#source.params(), format: "sse" }, options);
    // What is still gathered has not moved the source's cursors, so catching up brings it again.
    this.#hangUp.abort();
    signal.throwIfAborted();
    return this.#isTrusted || visible.aborted;
  }

  /** @param {string} piece */
  #onPiece(piece) {
    this.#heardAt = performance.now();
    this.#isTrusted = true;
    const blocks = (this.#unparsed + piece).split("\n\n");
    this.#unparsed = blocks.pop() ?? "";
    this.#gathered.push(...blocks.map(parseEvent));
    this.#timer ||= setTimeout(() => this.#deliver(), GATHER_MS);
  }

  #deliver() {
    this.#timer = 0;
    if (this.#source.take(this.#gathered.splice(0))) this.#source.onState("Live");
    else this.#hangUp.abort();
  }

  /**
   * A quiet stream and one that a proxy holds back look alike, so this asks the server beside it.
   * @param {AbortSignal} signal
   */
  async #guard(signal) {
    let askedAt = 0;
    for (;;) {
      const quietSince = Math.max(this.#heardAt, askedAt);
      await pause(quietSince + Math.max(STREAM_DOUBT_MS, pollGapMs()) - performance.now(), signal);
      if (this.#heardAt > quietSince) continue;
      askedAt = performance.now();
      if (!(await this.#seemsHeldBack(signal))) continue;
      await pause(STREAM_GRACE_MS + latencyMs, signal);
      if (this.#heardAt > askedAt) continue;
      this.#isTrusted = false;
      return this.#hangUp.abort();
    }
  }

  /** @param {AbortSignal} signal */
  async #seemsHeldBack(signal) {
    if (!this.#isTrusted) return true;
    const { json } = await request("/watch", { ...this.#source.params(), limit: 1, format: "json" }, { signal });
    if (!json) return false;
    /** @type {{rooms: RoomView[], notes?: Note[], resets?: string[]}} */
    const { rooms, notes = [], resets = [] } = json;
    return rooms.some(({ messages }) => messages.length > 0) || notes.length > 0 || resets.length > 0;
  }
}

/**
 * @param {string} block The lines of one server-sent event.
 * @returns {StreamEvent}
 */
function parseEvent(block) {
  const lines = block.split("\n");
  const field = (/** @type {string} */ name) => lines.find((line) => line.startsWith(name))?.slice(name.length);
  return { name: field("event: ") ?? "message", id: field("id: ") ?? "", data: JSON.parse(field("data: ") ?? "null") };
}

/** @type {Record<string, string | undefined>} */
const STATE_ADVICE = {
  Polling: "No stream reaches this page, so it asks every few seconds and changes can be late.",
  Slow: "The server's replies take seconds to arrive, so changes are that late too.",
};

/**
 * Says in a view's header how far what it shows can be trusted to be current.
 * @param {string} selector
 * @param {StreamState} streamState
 */
function showStreamState(selector, streamState) {
  const isSlow = streamState === "Live" && isLinkSlow();
  const state = troubles.size > 0 ? "Waiting" : isSlow ? "Slow" : streamState;
  const label = setText(selector, state);
  label.dataset.state = state;
  label.title = STATE_ADVICE[state] ?? "";
}
