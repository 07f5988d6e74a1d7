// An open namespace: its notes, whether they are a board, and that board's reserved files, all kept current.

/** `/watch` leaves out the notes that describe rooms, so they are read again after this many polls. */
const POLLS_PER_RELISTING = 2;

class OpenNamespace {
  #route;
  #signal;
  #listener;
  #feed;
  /** Once a namespace is on show as a board it stays one, even if its last task goes. */
  isBoard = false;
  range;
  /** @type {NoteRange | undefined} The reserved files, if it is a board and the token may read them. */
  files;
  /** @type {StreamState} */
  state = "Loading";

  /**
   * @param {NotesRoute & {ns: string}} route
   * @param {AbortSignal} signal
   * @param {{onChange: (notes: Note[]) => void, onReset: () => void}} listener
   */
  constructor(route, signal, listener) {
    this.#route = route;
    this.#signal = signal;
    this.#listener = listener;
    this.#feed = new NoteFeed(signal, {
      onReset: (ns) => this.#load(ns),
      onChanges: (notes) => this.#take(notes),
      onState: (state) => this.#setState(state),
    });
    this.#feed.add(route.ns);
    if (formOf(route) === "board") this.#becomeBoard();
    this.range = new NoteRange(route.ns, this.isBoard ? {} : route);
    spawn(ROOM_NAMESPACES.includes(route.ns) ? this.#poll() : this.#feed.follow());
  }

  /** @param {string} key Whether this note's changes are reported. */
  reports(key) {
    return !ROOM_NAMESPACES.includes(this.#route.ns) && !hasClass(key, "p");
  }

  async #poll() {
    for (;;) {
      await this.range.load(this.#signal);
      this.state = "Polling";
      this.#listener.onChange([]);
      await pauseForPolls(POLLS_PER_RELISTING, this.#signal, ["note-written"]);
    }
  }

  /** @param {string} ns */
  async #load(ns) {
    if (ns === this.range.ns) {
      this.#listener.onReset();
      // What blocks a task can be any note of the namespace, so a board needs them all.
      await this.range.load(this.#signal, (notes) => this.#noticeBoard(notes));
    } else {
      await this.files?.load(this.#signal);
    }
    this.#listener.onChange([]);
  }

  /** @param {Note[]} notes */
  #take(notes) {
    this.range.take(notes);
    this.files?.take(notes);
    const isWhole = this.range.notes && this.range.nextAfter === undefined;
    if (isWhole && notes.some(isTodo)) this.#noticeBoard(notes);
    this.#listener.onChange(notes);
  }

  /**
   * @param {Note[]} notes
   * @returns {boolean} Whether the namespace is a board.
   */
  #noticeBoard(notes) {
    if (!this.isBoard && formOf(this.#route) === undefined && looksLikeBoard(notes)) this.#becomeBoard();
    return this.isBoard;
  }

  #becomeBoard() {
    this.isBoard = true;
    const filesNs = filesNamespace(this.#route);
    if (filesNs === this.#route.ns || !canHoldTasks(filesNs) || !rights.readsNotes(filesNs)) return;
    this.files = new NoteRange(filesNs);
    this.#feed.add(filesNs);
  }

  /** @param {StreamState} state */
  #setState(state) {
    if (this.state === state) return;
    this.state = state;
    this.#listener.onChange([]);
  }
}

/**
 * @param {NotesRoute} route
 * @returns {"board" | "list" | undefined} Nothing if the namespace's notes are to decide.
 */
function formOf({ ns = "", as, prefix, after }) {
  if (!canHoldTasks(ns)) return "list";
  return as ?? (prefix || after ? "list" : undefined);
}

/**
 * Nothing on the server ties a board to its reservations. The manual's pair is `board` and `files`, so `blue-board`
 * is taken to go with `blue-files`.
 * @param {NotesRoute} route
 */
function filesNamespace({ ns = "", files }) {
  if (files) return files;
  return /(^|-)board$/.test(ns) ? ns.replace(/board$/, "files") : (rights.namespaceLike("files") ?? "files");
}
