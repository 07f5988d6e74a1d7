// The board: one page of a namespace's notes with their values, ages and leases, kept up to date.

const KEYS_LISTED = 50;
/** The server cannot hold a request until a namespace changes, so the page is read again after this many polls. */
const POLLS_PER_BOARD = 2;
const PREVIEW_CHARS = 200;
const CLOCK_TICK_MS = 1000;

/**
 * @typedef {object} Note
 * @property {string} key
 * @property {number} rev 0 if there is no such note.
 * @property {string | null} value
 * @property {number | null} age_seconds
 * @property {number | null} expires_in_seconds
 * @property {number} readAt When the reply came, which the two times count from.
 */

/** @param {Note} note */
function leaseSecondsLeft({ expires_in_seconds, readAt }) {
  return expires_in_seconds === null ? undefined : expires_in_seconds - (Date.now() - readAt) / 1000;
}

/**
 * @param {Note | undefined} note
 * @param {ParentNode} within What holds the elements for its age and its lease.
 */
function showNoteTimes(note, within) {
  const isPresent = note !== undefined && note.value !== null;
  const age = isPresent ? agoLabel((note.age_seconds ?? 0) + (Date.now() - note.readAt) / 1000) : "";
  const secondsLeft = isPresent ? leaseSecondsLeft(note) : undefined;
  const lease = secondsLeft && secondsLeft > 0 ? `expires in ${durationLabel(secondsLeft)}` : "expired";
  setText(".note-age", age, within);
  setText(".note-lease", secondsLeft === undefined ? "" : lease, within).hidden = secondsLeft === undefined;
}

class Board {
  #path = pick("#notes-path", HTMLInputElement);
  #filter = pick("#key-filter", HTMLInputElement);
  #list = part("#note-keys");
  /** @type {NotesRoute} */
  #route = { view: "notes", prefix: "", trail: [] };
  /** @type {Note[] | undefined} Unknown until the page has been read. */
  #notes;
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** @type {string | undefined} */
  #nextAfter;
  /** @type {string | undefined} The key that is open, or was open last on this page. */
  #currentKey;
  #filterTimer = 0;

  constructor() {
    walkWithArrows(this.#list);
    onSubmit("#notes-finder", () => {
      const route = parseRoute(typedHash("kv", this.#path.value));
      if (route.view === "notes") navigate(notesHash(route));
      else setText("#notes-problem", `A namespace, and a key, is ${NAME_RULE}.`);
    });
    this.#path.addEventListener("input", () => setText("#notes-problem", ""));
    this.#filter.addEventListener("input", () => {
      clearTimeout(this.#filterTimer);
      this.#filterTimer = setTimeout(() => this.#applyFilter(), TYPING_PAUSE_MS);
    });
    this.#filter.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown") return;
      event.preventDefault();
      focusFirst("#note-keys button");
    });
    part("#notes-copy").addEventListener("click", () => copyPermalink(notesHash(this.#route)));
    part("#notes-previous").addEventListener("click", () => this.#turnTo(this.#route.trail.slice(0, -1)));
    part("#notes-next").addEventListener("click", () => this.#turnTo([...this.#route.trail, this.#nextAfter ?? ""]));
  }

  /**
   * @param {NotesRoute} route
   * @param {AbortSignal} signal
   */
  open(route, signal) {
    const { ns, key, prefix } = route;
    const pageOf = (/** @type {NotesRoute} */ place) => notesHash({ ...place, key: undefined });
    // Going from key to key keeps the page of keys, and the reader's place in it.
    if (pageOf(route) !== pageOf(this.#route)) {
      this.#notes = undefined;
      this.#nextAfter = undefined;
      this.#currentKey = undefined;
      this.#rows.clear();
    }
    this.#route = route;
    this.#currentKey = key ?? this.#currentKey;
    this.#path.value = [ns, key].filter(Boolean).join("/");
    if (this.#typedPrefix() !== prefix) this.#filter.value = prefix;
    setText("#notes-problem", "");
    part("#key-filter").hidden = !ns;
    part("#notes-view").classList.toggle("has-note", Boolean(key));
    this.#render();
    this.#showCurrent();

    const clock = setInterval(() => this.#render(), CLOCK_TICK_MS);
    signal.addEventListener("abort", () => {
      clearInterval(clock);
      clearTimeout(this.#filterTimer);
    });
    if (ns) spawn(this.#keepFresh(signal));
  }

  #typedPrefix() {
    return this.#filter.value.trim().toLowerCase();
  }

  #applyFilter() {
    navigate(notesHash({ ...this.#route, key: undefined, prefix: this.#typedPrefix(), trail: [] }), { replace: true });
  }

  /** @param {string[]} trail */
  #turnTo(trail) {
    navigate(notesHash({ ...this.#route, key: undefined, trail }));
  }

  /** @param {AbortSignal} signal */
  async #keepFresh(signal) {
    const { ns, prefix, trail } = this.#route;
    const params = { values: 1, limit: KEYS_LISTED, prefix: prefix || undefined, after: trail.at(-1) };
    for (;;) {
      /** @type {{notes: Note[], next: string | null}} */
      const { notes, next } = await read(`/kv/${ns}`, params, signal);
      const isFirstRead = !this.#notes;
      this.#notes = notes.map((note) => ({ ...note, readAt: Date.now() }));
      this.#nextAfter = cursorOf(next);
      if (isFirstRead && this.#turnToOpenKey()) return;
      this.#render();
      if (isFirstRead) this.#showCurrent();
      await pauseForPolls(POLLS_PER_BOARD, signal, ["note-changed"]);
    }
  }

  /** A link may name a key and no page. Returns whether that key is further on, where the board has now gone. */
  #turnToOpenKey() {
    const { key, prefix, trail } = this.#route;
    const isFurtherOn = key !== undefined && this.#nextAfter !== undefined && key > this.#nextAfter;
    if (!isFurtherOn || prefix || trail.length > 0 || hasClass(key, "p")) return false;
    // No name sorts between this cursor and the key, since a tilde sorts above every character of a name.
    const justBefore = `${key.slice(0, -1)}${String.fromCharCode(key.charCodeAt(key.length - 1) - 1)}~`;
    navigate(notesHash({ ...this.#route, trail: [justBefore] }), { replace: true });
    return true;
  }

  #showCurrent() {
    const items = itemsOf(this.#list);
    const current = items.find((item) => item.value === this.#currentKey) ?? items[0];
    current?.scrollIntoView({ block: "nearest" });
    const isFocusWaiting = document.activeElement?.matches("#notes-status, #note-keys *");
    if (isFocusLost() || isFocusWaiting) current?.focus();
  }

  #render() {
    const hadFocus = this.#list.contains(document.activeElement);
    this.#rows = new Map(this.#notes?.map((note) => [note.key, this.#row(note)]));
    showRows(this.#list, [...this.#rows.values()]);
    markCurrent(this.#list, this.#route.key);
    if (hadFocus && isFocusLost() && this.#notes) focusFirst("#note-keys button", "#key-filter");
    part("#notes-previous").hidden = this.#route.trail.length === 0;
    part("#notes-next").hidden = this.#nextAfter === undefined;
    setText("#notes-status", this.#statusWords());
  }

  /** @param {Note} note */
  #row(note) {
    let row = this.#rows.get(note.key);
    if (!row) {
      row = newRow("#key-row");
      const button = pick("button", HTMLButtonElement, row);
      button.value = note.key;
      button.addEventListener("click", () => navigate(notesHash({ ...this.#route, key: note.key })));
    }
    setText(".key-name", note.key, row);
    setText(".key-value", (note.value ?? "").slice(0, PREVIEW_CHARS), row);
    showNoteTimes(note, row);
    return row;
  }

  #statusWords() {
    const { ns, prefix, trail } = this.#route;
    if (!ns) return "Namespaces are never listed, so type one. Try “topic”.";
    if (!this.#notes) return "Loading notes…";
    if (this.#notes.length > 0) {
      const onPage = trail.length > 0 || this.#nextAfter !== undefined;
      return counted(this.#notes.length, "note") + (onPage ? " on this page" : "");
    }
    if (trail.length > 0) return "No more notes.";
    return prefix ? `No listed key starts with “${prefix}”.` : `No listed notes in ${ns}.`;
  }
}
