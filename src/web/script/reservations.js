// The files that agents have reserved, below the board. Each note of their namespace is one holder's list of paths.

const RESERVATIONS_SHOWN = 100;
const PATHS_CHARS_SHOWN = 2000;

class Reservations {
  #input = pick("#files-ns", HTMLInputElement);
  #list = part("#reservations");
  /** @type {NotesRoute} */
  #route = { view: "notes" };
  /** @type {Note[]} */
  #notes = [];
  /** @type {Map<string, HTMLElement>} */
  #rows = new Map();

  constructor() {
    walkWithArrows(this.#list);
    onSubmit("#files-form", () => {
      const files = this.#input.value.trim().toLowerCase();
      if (files && !NAME.test(files)) setText("#files-status", `A namespace is ${NAME_RULE}.`);
      else navigate(notesHash({ ...this.#route, files }), { replace: true });
    });
  }

  /**
   * @param {NotesRoute} route
   * @param {NoteRange | undefined} range
   */
  render(route, range) {
    const ns = filesNamespace(route);
    if (route !== this.#route) {
      this.#input.value = ns;
      this.#rows.clear();
    }
    this.#route = route;
    const sorted = range?.sorted ?? [];
    const hadFocus = this.#list.contains(document.activeElement);
    this.#notes = sorted.slice(0, RESERVATIONS_SHOWN);
    this.#rows = new Map(this.#notes.map((note) => [note.key, this.#row(note)]));
    showRows(this.#list, [...this.#rows.values()]);
    markCurrent(this.#list, undefined);
    if (hadFocus && isFocusLost()) focusFirst("#reservations button", "#files summary");
    setText("#files-count", range?.notes ? wholeNumber.format(sorted.length) : "–");
    setText("#files-status", statusOfReservations(ns, range, sorted.length));
  }

  tick() {
    for (const note of this.#notes) this.#row(note);
  }

  /** @param {Note} note */
  #row(note) {
    const { ns, key, value } = note;
    const row = this.#rows.get(key) ?? newKeyRow(key, () => notesHash({ view: "notes", ns, key }));
    const paths = (value ?? "").trim().split(/[\r\n]/.test(value ?? "") ? /[\r\n]+/ : / +/);
    setText(".key-value", shortened(paths.join("\n"), PATHS_CHARS_SHOWN), row);
    showNoteFacts(note, row);
    return row;
  }
}

/**
 * @param {string} ns
 * @param {NoteRange | undefined} range
 * @param {number} count
 */
function statusOfReservations(ns, range, count) {
  if (!rights.readsNotes(ns)) return `Your token cannot read ${ns}.`;
  if (!range) return "Reservations need a namespace of their own.";
  if (!range.notes) return "Loading…";
  if (count === 0) return "No files are reserved.";
  return count > RESERVATIONS_SHOWN ? `These are the first ${RESERVATIONS_SHOWN}. The namespace has the rest.` : "";
}
