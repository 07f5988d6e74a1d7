// A run of a namespace's listed notes, in memory: read once, and then kept current with each change.

const KEYS_PER_READ = 1000;
/** Enough for 10,000 tasks, each with a hold. */
const RANGE_NOTES_MAX = 20_000;
const RANGE_CHARS_MAX = 32_000_000;

class NoteRange {
  #prefix;
  #after;
  #chars = 0;
  ns;
  /** @type {Map<string, Note> | undefined} Unknown until it has been read. */
  notes;
  /** @type {string | undefined} The range's last key, if the namespace goes on beyond it. */
  nextAfter;

  /**
   * @param {string} ns
   * @param {{prefix?: string, after?: string}} [start]
   */
  constructor(ns, { prefix = "", after = "" } = {}) {
    this.ns = ns;
    this.#prefix = prefix;
    this.#after = after;
  }

  get sorted() {
    return [...(this.notes?.values() ?? [])].sort(inKeyOrder);
  }

  /**
   * @param {AbortSignal} signal
   * @param {(notes: Note[]) => boolean} [wantsMore] Asked after each page, with all that have been read.
   */
  async load(signal, wantsMore = () => false) {
    /** @type {Note[]} */
    const notes = [];
    /** @type {string | undefined} */
    let after = this.#after || undefined;
    let goesOn = true;
    while (goesOn) {
      const params = { values: 1, limit: KEYS_PER_READ, prefix: this.#prefix || undefined, after };
      /** @type {{notes: Note[], unreadable?: string[], next: string | null}} */
      const page = await read(`/kv/${this.ns}`, params, signal);
      notes.push(...page.notes.map(received), ...(page.unreadable ?? []).map((key) => unreadableNote(this.ns, key)));
      after = cursorOf(page.next);
      const hasSpace = notes.length < RANGE_NOTES_MAX && charsOf(notes) < RANGE_CHARS_MAX;
      goesOn = wantsMore(notes) && after !== undefined && hasSpace;
    }
    this.notes = new Map(notes.map((note) => [note.key, note]));
    this.#chars = charsOf(notes);
    this.nextAfter = after;
    this.#trim();
  }

  /** @param {Note[]} changes Each note as it is now. Those outside the range are passed over. */
  take(changes) {
    for (const note of changes.filter((change) => this.#covers(change))) {
      this.#remove(note.key);
      if (note.value === null) continue;
      this.notes?.set(note.key, note);
      this.#chars += note.value.length;
    }
    this.#trim();
  }

  #trim() {
    if (!this.#isOverfull) return;
    const sorted = this.sorted;
    while (this.#isOverfull) this.#remove(sorted.pop()?.key ?? "");
    this.nextAfter = sorted.at(-1)?.key;
  }

  get #isOverfull() {
    return (this.notes?.size ?? 0) > RANGE_NOTES_MAX || this.#chars > RANGE_CHARS_MAX;
  }

  /** @param {Note} note */
  #covers({ ns, key }) {
    const isBeforeEnd = this.nextAfter === undefined || key <= this.nextAfter;
    const isWithin = key.startsWith(this.#prefix) && key > this.#after && isBeforeEnd;
    return this.notes !== undefined && ns === this.ns && isWithin;
  }

  /** @param {string} key */
  #remove(key) {
    this.#chars -= this.notes?.get(key)?.value?.length ?? 0;
    this.notes?.delete(key);
  }
}

/** @param {Note[]} notes */
function charsOf(notes) {
  return notes.reduce((chars, { value }) => chars + (value?.length ?? 0), 0);
}
