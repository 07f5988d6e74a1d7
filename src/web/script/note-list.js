// A namespace as a list: one page of its notes, with their values, ages and leases.

const KEYS_LISTED = 50;

class NoteList {
  #filter = pick("#key-filter", HTMLInputElement);
  #list = part("#note-keys");
  /** @type {NotesRoute} */
  #route = { view: "notes" };
  #signal = FOREVER;
  /** @type {Note[]} */
  #notes = [];
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** @type {string | undefined} */
  #nextAfter;
  /** @type {string | undefined} The key that is open, or was open last on this page. */
  #currentKey;
  /** Whether the reader has moved here, and the list has yet to show them their place. */
  #hasMoved = false;

  constructor() {
    walkWithArrows(this.#list);
    onTypingPause(this.#filter, () => this.#applyFilter());
    this.#filter.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown") return;
      event.preventDefault();
      focusInView(itemsOf(this.#list)[0]);
    });
    part("#notes-previous").addEventListener("click", () => spawn(this.#turnBack()));
    part("#notes-next").addEventListener("click", () => this.#turnTo(this.#nextAfter));
  }

  clear() {
    this.#currentKey = undefined;
    this.#rows.clear();
  }

  /**
   * @param {NotesRoute} route
   * @param {AbortSignal} signal
   */
  open(route, signal) {
    this.#route = route;
    this.#signal = signal;
    this.#currentKey = route.key ?? this.#currentKey;
    this.#hasMoved = true;
    if (this.#typedPrefix !== (route.prefix ?? "")) this.#filter.value = route.prefix ?? "";
    this.#filter.hidden = !route.ns;
  }

  /** @param {NoteRange | undefined} range It starts where the page does. */
  render(range) {
    const sorted = range?.sorted ?? [];
    const hadFocus = this.#list.contains(document.activeElement);
    this.#notes = sorted.slice(0, KEYS_LISTED);
    this.#nextAfter = sorted.length > KEYS_LISTED ? this.#notes.at(-1)?.key : range?.nextAfter;
    this.#rows = new Map(this.#notes.map((note) => [note.key, this.#row(note)]));
    showRows(this.#list, [...this.#rows.values()]);
    markCurrent(this.#list, this.#route.key);
    part("#notes-previous").hidden = !this.#route.after;
    part("#notes-next").hidden = this.#nextAfter === undefined;
    setText("#notes-status", this.#statusWords(range));
    if (!range?.notes) return;
    if (this.#hasMoved) this.#showPlace();
    if (hadFocus && isFocusLost()) focusFirst("#note-keys button", "#key-filter");
  }

  tick() {
    for (const note of this.#notes) this.#row(note);
  }

  get #typedPrefix() {
    return this.#filter.value.trim().toLowerCase();
  }

  #applyFilter() {
    const route = { ...this.#route, key: undefined, prefix: this.#typedPrefix, after: undefined };
    navigate(notesHash(route), { replace: true });
  }

  /** @param {string | undefined} after */
  #turnTo(after) {
    navigate(notesHash({ ...this.#route, key: undefined, after }));
  }

  /** The server pages only forwards, so the page before is found among the keys. */
  async #turnBack() {
    const { ns, prefix = "", after = "" } = this.#route;
    /** @type {{keys: string[]}} */
    const { keys } = await read(`/kv/${ns}`, {}, this.#signal);
    const earlier = keys.filter((key) => key.startsWith(prefix) && key <= after);
    this.#turnTo(earlier.at(-KEYS_LISTED - 1));
  }

  #showPlace() {
    this.#hasMoved = false;
    const { key, prefix, after } = this.#route;
    // A link may name a key and no page.
    const isFurtherOn = key !== undefined && this.#nextAfter !== undefined && key > this.#nextAfter;
    if (isFurtherOn && !prefix && !after && !hasClass(key, "p")) {
      // No name sorts between this cursor and the key, since a tilde sorts above every character of a name.
      const justBefore = `${key.slice(0, -1)}${String.fromCharCode(key.charCodeAt(key.length - 1) - 1)}~`;
      return navigate(notesHash({ ...this.#route, after: justBefore }), { replace: true });
    }
    const items = itemsOf(this.#list);
    const current = items.find((item) => item.value === this.#currentKey) ?? items[0];
    current?.scrollIntoView({ block: "nearest" });
    if (isFocusLost() || document.activeElement?.matches("#notes-status, #note-keys *")) current?.focus();
  }

  /** @param {Note} note */
  #row(note) {
    const row = this.#rows.get(note.key) ?? newKeyRow(note.key, () => notesHash({ ...this.#route, key: note.key }));
    setText(".key-value", (note.value ?? "").slice(0, PREVIEW_CHARS), row);
    showNoteFacts(note, row);
    return row;
  }

  /** @param {NoteRange | undefined} range */
  #statusWords(range) {
    const { ns, prefix, after } = this.#route;
    if (!ns) return "Namespaces are never listed, so type one. Try “topic”.";
    if (!range) return "Your token cannot list this namespace.";
    if (!range.notes) return "Loading notes…";
    if (this.#notes.length > 0) {
      const isOnePage = !after && this.#nextAfter === undefined;
      return counted(this.#notes.length, "note") + (isOnePage ? "" : " on this page");
    }
    if (after) return "No more notes.";
    return prefix ? `No listed key starts with “${prefix}”.` : `No listed notes in ${ns}.`;
  }
}

/**
 * @param {string} key
 * @param {() => string} hashOfNote
 */
function newKeyRow(key, hashOfNote) {
  const row = newRow("#key-row");
  const button = pick("button", HTMLButtonElement, row);
  button.value = key;
  button.addEventListener("click", () => navigate(hashOfNote()));
  setText(".key-name", key, row);
  return row;
}
