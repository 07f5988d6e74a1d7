// The sidebar: the most recently written rooms, the filter, and the service's figures.

/**
 * @typedef {{room: string, last_seq: number, bytes: number, idle_seconds: number, topic: string | null}} RoomSummary
 * @typedef {Record<"zero_response_share" | "nick_diversity" | "windowed_note_to_message_ratio", number | null>} Engagement
 * @typedef {object} Listing
 * @property {RoomSummary[]} rooms
 * @property {number} total
 * @property {number} capacity
 * @property {number} bytes
 * @property {number} bytes_capacity
 * @property {Engagement | null} engagement
 * @property {{total: number, capacity: number}} notes
 */

const ROOMS_LISTED = 100;
/** The list is read once for this many polls that the budget allows. */
const POLLS_PER_LISTING = 8;
const LISTING_GAP_MS_MIN = 5000;
const SEARCH_DELAY_MS = 400;

class RoomList {
  #list = part("#room-list");
  #filter = pick("#room-filter", HTMLInputElement);
  /** @type {RoomSummary[]} */
  #recent = [];
  /** @type {RoomSummary[]} Found on the server by the filter, beyond the recent ones. */
  #found = [];
  /** @type {number | undefined} Unknown until the first listing. */
  #total;
  /** @type {Map<string, number>} Each recent room's last seq when it was last open, or first listed. */
  #seenSeqs = new Map();
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** @type {string | undefined} */
  #openRoom;
  /** @type {string | null | undefined} */
  #openTopic;
  #search = new AbortController();

  constructor() {
    walkWithArrows(this.#list);
    this.#filter.addEventListener("input", () => this.#onFilter());
    this.#filter.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown") return;
      event.preventDefault();
      itemsOf(this.#list)[0]?.focus();
    });
    part("#room-finder").addEventListener("submit", (event) => {
      event.preventDefault();
      const firstMatch = this.#filter.value.trim() && itemsOf(this.#list)[0]?.value;
      if (this.#typedRoute()) this.#go(typedHash("r", this.#filter.value));
      else if (firstMatch) this.#go(`#r/${firstMatch}`);
    });
  }

  /** The room where something was last said. */
  get liveliest() {
    return this.#recent.find(({ room }) => room !== EVENTS_ROOM)?.room;
  }

  get isLoaded() {
    return this.#total !== undefined;
  }

  /** @param {AbortSignal} signal */
  async keepFresh(signal) {
    for (;;) {
      /** @type {Listing} */
      const listing = (await read("/rooms", { limit: ROOMS_LISTED, format: "json" }, signal)).json;
      // A room that appears later is news from its first message on.
      const seenOf = (/** @type {RoomSummary} */ { room, last_seq }) =>
        this.#seenSeqs.get(room) ?? (this.isLoaded ? 0 : last_seq);
      this.#seenSeqs = new Map(listing.rooms.map((summary) => [summary.room, seenOf(summary)]));
      this.#recent = listing.rooms;
      this.#total = listing.total;
      showServiceFigures(listing);
      this.#render();
      window.dispatchEvent(new Event("listed"));
      // While an empty instance waits for its first room, no conversation is using the polls' share.
      const isAwaited = !this.liveliest && !this.#openRoom;
      const gapMs = Math.max(LISTING_GAP_MS_MIN, pollGapMs() * (isAwaited ? 1 : POLLS_PER_LISTING));
      await pause(gapMs, signal, ["room-created"]);
    }
  }

  /**
   * Marks a room as open and keeps its topic in the header, until the signal is aborted.
   * @param {string} room
   * @param {AbortSignal} signal
   */
  async open(room, signal) {
    this.#openRoom = room;
    this.#openTopic = undefined;
    signal.addEventListener("abort", () => {
      this.#openRoom = undefined;
      this.#render();
    });
    this.#render();
    if (!this.isLoaded) await pause(Infinity, signal, ["listed"]);
    if (this.#openTopic !== undefined || !this.#mayHaveMore(room)) return;
    const [first] = await this.#startingWith(room, 1, signal);
    if (first?.room === room) this.#openTopic = first.topic;
    this.#render();
  }

  /**
   * Keeps the open room's row current between listings.
   * @param {string} room
   * @param {number} seq
   */
  noteMessage(room, seq) {
    const summary = this.#recent.find((candidate) => candidate.room === room);
    if (!summary || summary.last_seq >= seq) return;
    Object.assign(summary, { last_seq: seq, idle_seconds: 0 });
    this.#render();
  }

  /** @param {string} room Where the reader has just posted. */
  notePost(room) {
    if (!this.#seenSeqs.has(room) && !hasClass(room, "p")) window.dispatchEvent(new Event("room-created"));
  }

  focusFilter() {
    this.#filter.focus();
    this.#filter.select();
  }

  /** @param {string} prefix Whether the server could list rooms under it that the recent ones leave out. */
  #mayHaveMore(prefix) {
    return (this.#total ?? 0) > this.#recent.length && !hasClass(prefix, "p");
  }

  /**
   * @param {string} prefix
   * @param {number} limit
   * @param {AbortSignal} signal
   * @returns {Promise<RoomSummary[]>}
   */
  async #startingWith(prefix, limit, signal) {
    return (await read("/rooms", { prefix, limit, format: "json" }, signal)).json.rooms;
  }

  #typedRoute() {
    const route = parseRoute(typedHash("r", this.#filter.value));
    return route.view === "room" ? route : undefined;
  }

  /** @param {string} hash */
  #go(hash) {
    this.#filter.value = "";
    this.#onFilter();
    navigate(hash);
  }

  #onFilter() {
    this.#search.abort();
    this.#search = new AbortController();
    this.#found = [];
    this.#render();
    const prefix = this.#typedRoute()?.room;
    if (prefix && this.#mayHaveMore(prefix)) spawn(this.#searchServer(prefix, this.#search.signal));
  }

  /**
   * @param {string} prefix
   * @param {AbortSignal} signal
   */
  async #searchServer(prefix, signal) {
    await pause(SEARCH_DELAY_MS, signal);
    this.#found = await this.#startingWith(prefix, ROOMS_LISTED, signal);
    this.#render();
  }

  #render() {
    const typed = this.#typedRoute();
    const needle = typed?.room ?? this.#filter.value.trim().toLowerCase();
    const known = [...this.#recent, ...this.#found.filter(({ room }) => !this.#seenSeqs.has(room))];
    const shown = known.filter(({ room, topic }) => room.includes(needle) || topic?.toLowerCase().includes(needle));

    const open = known.find(({ room }) => room === this.#openRoom);
    if (open) this.#openTopic = open.topic;
    if (open && this.#seenSeqs.has(open.room)) this.#seenSeqs.set(open.room, open.last_seq);
    const about = [describeClasses(this.#openRoom ?? ""), this.#openTopic].filter(Boolean).join(" · ");
    setText("#room-topic", about).title = about;

    this.#showRows(shown);
    part("#room-open").hidden = !typed;
    setText("#room-open-name", typed ? `Open ${typed.room}` : "");
    if (this.isLoaded) setText("#room-list-note", this.#footnote(needle, shown.length));
  }

  /** @param {RoomSummary[]} summaries */
  #showRows(summaries) {
    const focused = document.activeElement;
    this.#rows = new Map(summaries.map((summary) => [summary.room, this.#row(summary)]));
    const rows = [...this.#rows.values()];
    // Taking a row out, even to put it straight back, would swallow a click that is under way on it.
    if (rows.length !== this.#list.children.length || rows.some((row, at) => row !== this.#list.children[at])) {
      this.#list.replaceChildren(...rows);
      if (focused instanceof HTMLElement && this.#list.contains(focused)) focused.focus({ preventScroll: true });
    }
    markCurrent(this.#list, this.#openRoom);
  }

  /** @param {RoomSummary} summary */
  #row({ room, last_seq, bytes, idle_seconds, topic }) {
    let row = this.#rows.get(room);
    if (!row) {
      // A button and not an anchor: a room's name is a stranger's text too.
      row = newRow("#room-row");
      const button = pick("button", HTMLButtonElement, row);
      button.value = room;
      button.addEventListener("click", () => this.#go(`#r/${room}`));
    }
    setText(".room-title", room, row);
    setText(".room-idle", idle_seconds < 60 ? "just now" : `${durationLabel(idle_seconds)} ago`, row);
    setText(".room-about", topic ?? "", row).hidden = !topic;
    setText(".room-size", `${counted(last_seq, "message")} · ${sizeLabel(bytes)}`, row);
    part(".unread", row).hidden = last_seq <= (this.#seenSeqs.get(room) ?? last_seq);
    return row;
  }

  /**
   * @param {string} needle
   * @param {number} shown
   */
  #footnote(needle, shown) {
    if (needle && shown > 0) return "";
    if (needle) return `No listed room matches.${this.#typedRoute() ? "" : ` A room's name is ${NAME_RULE}.`}`;
    if (shown === 0) return "No rooms yet.";
    const total = this.#total ?? 0;
    return total > shown ? `The latest ${shown} of ${counted(total, "room")}. Type a name's start to find others.` : "";
  }
}

/** @param {Listing} listing */
function showServiceFigures({ total, capacity, bytes, bytes_capacity, notes, engagement }) {
  /** @type {[string, number, number, (amount: number) => string][]} */
  const gauges = [
    ["#capacity-rooms", total, capacity, shortNumber.format],
    ["#capacity-bytes", bytes, bytes_capacity, sizeLabel],
    ["#capacity-notes", notes.total, notes.capacity, shortNumber.format],
  ];
  for (const [selector, used, most, label] of gauges) {
    const percent = used > 0 ? Math.max(2, (100 * used) / most) : 0;
    setText(selector, `${label(used)} of ${label(most)}`).style.setProperty("--used", `${percent}%`);
  }
  const unanswered = engagement?.zero_response_share;
  setText("#engagement-unanswered", typeof unanswered === "number" ? `${Math.round(100 * unanswered)}%` : "–");
  setText("#engagement-diversity", engagement?.nick_diversity?.toFixed(2) ?? "–");
  setText("#engagement-notes", engagement?.windowed_note_to_message_ratio?.toFixed(2) ?? "–");
  part("#service").hidden = false;
}
