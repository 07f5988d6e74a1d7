// A room's newest messages as they come.

const PAGE_MESSAGES = 80;
const RECENT_MESSAGES_MAX = 200;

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
  /** @type {Message[]} All the messages above `recentAfterSeq`, which bridge the time that a read takes. */
  recent = [];
  recentAfterSeq = 0;
  /** @type {StreamState} */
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
  async read(params, signal = this.#signal) {
    const headSeq = this.headSeq;
    const view = await read(`/r/${this.#room}`, { limit: PAGE_MESSAGES, ...this.#filter, ...params }, signal);
    // The stream reports no removals, so its copies must not outlive a read that may have seen one.
    this.#forgetThrough(Math.max(headSeq, view.last_seq));
    return view;
  }

  /** @param {number} headSeq */
  follow(headSeq) {
    this.#skipTo(headSeq);
    this.#wasAway = document.hidden;
    /** @type {Source} */
    const source = {
      params: () => ({ r: `${this.#room}:${this.headSeq}`, ...this.#filter }),
      take: (events) => this.#takeEvents(events),
      catchUp: () => this.#catchUp(),
      onState: (state) => this.#setState(state),
    };
    return follow(source, this.#signal);
  }

  /** @param {RoomView} view The reply to a post, which can be ahead of the stream. */
  takePosted({ messages, first_seq, last_seq }) {
    if ((first_seq ?? Infinity) <= this.headSeq + 1) this.#report(messages, last_seq);
  }

  /** @param {StreamEvent[]} events */
  #takeEvents(events) {
    const messages = events.filter(({ name }) => name === "message").map(({ data }) => data);
    // Under a filter, a position says how far the server has searched.
    const searchedSeq = events.findLast(({ name }) => name === "position")?.data.rooms[this.#room] ?? 0;
    this.#report(messages, Math.max(searchedSeq, messages.at(-1)?.seq ?? 0));
    return true;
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
    this.#forgetThrough(this.recent.at(-RECENT_MESSAGES_MAX - 1)?.seq ?? 0);
    return fresh;
  }

  /**
   * @param {Message[]} messages
   * @param {number} throughSeq
   */
  #report(messages, throughSeq) {
    if (throughSeq <= this.headSeq) return;
    const fresh = this.#take(messages, throughSeq);
    this.#listener.onNews({ messages: fresh, count: fresh.length });
  }

  /** @param {number} seq */
  #forgetThrough(seq) {
    this.recentAfterSeq = Math.max(this.recentAfterSeq, Math.min(seq, this.headSeq));
    this.recent = this.recent.filter((message) => message.seq > this.recentAfterSeq);
  }

  /** @param {number} seq */
  #skipTo(seq) {
    this.headSeq = seq;
    this.recentAfterSeq = seq;
    this.recent = [];
  }

  /** @param {StreamState} state */
  #setState(state) {
    if (this.state === state) return;
    this.state = state;
    this.#listener.onState();
  }
}
