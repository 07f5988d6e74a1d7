// A room's newest messages as they come: from the server's stream, or by polling while no stream is to be had.

const PAGE_MESSAGES = 80;
const RECENT_MESSAGES_MAX = 200;
/** A busy room's messages are gathered for this long, so that the page is laid out once for many. */
const GATHER_MS = 30;
/** The server sends a comment after this much silence. */
const STREAM_SILENCE_MS = 15_000;
/** A proxy that gathers replies would hold a stream back for good. */
const STREAM_OPENING_MS_MAX = 10_000;
const STREAM_RETRY_MS_MAX = 60_000;

/**
 * @typedef {object} News
 * @property {Message[]} messages
 * @property {number} count With those that were skipped over.
 * @property {boolean} [wasAway] Whether they came while the tab was hidden.
 * @typedef {object} FeedListener
 * @property {(news: News) => void} onNews
 * @property {() => void} onRestart The server has lost the room's messages, and its seqs have begun again.
 * @property {() => void} onState
 */

class Feed {
  #room;
  #filter;
  #signal;
  #listener;
  #wasAway = false;
  /** Every message up to this seq has been reported. */
  headSeq = 0;
  /** @type {Message[]} All the messages above `recentAfterSeq`, so that a timeline can catch up without a read. */
  recent = [];
  recentAfterSeq = 0;
  /** @type {"Loading" | "Live" | "Polling"} */
  state = "Loading";

  /**
   * @param {RoomRoute} route
   * @param {AbortSignal} signal
   * @param {FeedListener} listener
   */
  constructor({ room, filter }, signal, listener) {
    this.#room = room;
    this.#filter = filter;
    this.#signal = signal;
    this.#listener = listener;
    document.addEventListener("visibilitychange", () => (this.#wasAway ||= document.hidden), { signal });
  }

  /**
   * @param {Params} params
   * @param {AbortSignal} [signal]
   * @returns {Promise<RoomView>}
   */
  read(params, signal = this.#signal) {
    return read(`/r/${this.#room}`, { limit: PAGE_MESSAGES, ...this.#filter, ...params }, signal);
  }

  /** @param {number} headSeq */
  async follow(headSeq) {
    this.#skipTo(headSeq);
    let failures = 0;
    let streamDueAt = 0;
    window.addEventListener("recovered", () => (streamDueAt = 0), { signal: this.#signal });
    for (;;) {
      if (performance.now() >= streamDueAt && !document.hidden) {
        failures = (await this.#stream()) ? 0 : failures + 1;
        streamDueAt = failures && performance.now() + Math.min(STREAM_RETRY_MS_MAX, pollGapMs() * 2 ** failures);
        this.#setState(failures ? "Polling" : "Loading");
      }
      await takePollTurn(this.#signal);
      await this.#catchUp();
    }
  }

  /** @param {RoomView} view The reply to a post, which can be ahead of the stream. */
  takePosted({ messages, first_seq, last_seq }) {
    if ((first_seq ?? Infinity) <= this.headSeq + 1) this.#report(this.#take(messages, last_seq));
  }

  /**
   * Follows the stream to its end. EventSource would hide both why a stream was refused and the comments that show
   * it to be alive, so the events are parsed here.
   * @returns {Promise<boolean>} False if the server or a proxy would not give a stream.
   */
  async #stream() {
    const visible = await whenVisible(this.#signal);
    const opening = new AbortController();
    const openingTimer = setTimeout(() => opening.abort(), STREAM_OPENING_MS_MAX);
    const signal = AbortSignal.any([visible, opening.signal]);
    /** @type {Message[]} */
    const gathered = [];
    let unparsed = "";
    let timer = 0;
    const flush = () => {
      timer = 0;
      const messages = gathered.splice(0);
      if (!this.#signal.aborted) this.#report(this.#take(messages, messages.at(-1)?.seq ?? 0));
    };
    const onPiece = (/** @type {string} */ piece) => {
      clearTimeout(openingTimer);
      const events = (unparsed + piece).split("\n\n");
      unparsed = events.pop() ?? "";
      gathered.push(...events.flatMap(messageOfEvent));
      timer ||= setTimeout(flush, GATHER_MS);
      this.#setState("Live");
    };
    this.#wasAway = false;
    const params = { r: `${this.#room}:${this.headSeq}`, ...this.#filter, format: "sse" };
    await request("/watch", params, { signal, heldMs: STREAM_SILENCE_MS, onPiece });
    this.#signal.throwIfAborted();
    clearTimeout(timer);
    flush();
    return this.state === "Live" || visible.aborted;
  }

  /** A stream would replay all that was missed, which on a slow link can take long. One read skips most of it. */
  async #catchUp() {
    const after = this.headSeq;
    const view = await this.read({ after, limit: RECENT_MESSAGES_MAX });
    const wasAway = this.#wasAway;
    this.#wasAway = false;
    if (view.head_seq < after) {
      this.#skipTo(view.head_seq);
      return this.#listener.onRestart();
    }
    const messages = this.#take(view.messages, view.last_seq);
    const skipped = view.head_seq - this.headSeq;
    if (skipped > 0) this.#skipTo(view.head_seq);
    // Under a filter there is no telling how many of the skipped messages match.
    const count = messages.length + (this.#filter ? 0 : Math.max(0, skipped));
    this.#listener.onNews({ messages, count, wasAway });
  }

  /**
   * @param {Message[]} messages They must follow on from `headSeq`, or overlap it.
   * @param {number} throughSeq
   * @returns {Message[]} Those that are new.
   */
  #take(messages, throughSeq) {
    const fresh = messages.filter(({ seq }) => seq > this.headSeq);
    this.headSeq = Math.max(this.headSeq, throughSeq);
    this.recent.push(...fresh);
    const dropped = this.recent.splice(0, this.recent.length - RECENT_MESSAGES_MAX);
    this.recentAfterSeq = dropped.at(-1)?.seq ?? this.recentAfterSeq;
    return fresh;
  }

  /** @param {Message[]} messages */
  #report(messages) {
    if (messages.length > 0) this.#listener.onNews({ messages, count: messages.length });
  }

  /** @param {number} seq */
  #skipTo(seq) {
    this.headSeq = seq;
    this.recentAfterSeq = seq;
    this.recent = [];
  }

  /** @param {Feed["state"]} state */
  #setState(state) {
    if (this.state === state) return;
    this.state = state;
    this.#listener.onState();
  }
}

/**
 * @param {string} event The lines of one server-sent event. Only a message has data and no name.
 * @returns {Message[]} One or none.
 */
function messageOfEvent(event) {
  const lines = event.split("\n");
  const data = lines.find((line) => line.startsWith("data: "));
  return data && !lines.some((line) => line.startsWith("event:")) ? [JSON.parse(data.slice("data: ".length))] : [];
}
