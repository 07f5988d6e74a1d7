// The view of notes: a namespace as a list or as a board, and one note beside it.

const BOARD_STORAGE_KEY = "technocore-chat.board";
/** A busy namespace is drawn again at most this often. */
const REDRAW_MS = 100;

class NotesView {
  #path = pick("#notes-path", HTMLInputElement);
  #newKey = pick("#new-note-key", HTMLInputElement);
  #list = new NoteList();
  #board = new Board();
  /** @type {NotesRoute} */
  #route = { view: "notes" };
  /** @type {OpenNamespace | undefined} It outlasts a move from one of its notes to another. */
  #namespace;
  /** What `#namespace` was opened for. */
  #namespaceHash = "";
  #namespaceVisit = new AbortController();
  /** @type {OpenNote | undefined} */
  #note;
  #isRedrawDue = false;

  constructor() {
    onSubmit("#notes-finder", () => {
      const typed = this.#path.value.trim();
      const linked = parseRoute(addressHash(typed) ?? "");
      const route = linked.view === "notes" ? linked : parseRoute(`#kv/${typed.replace(/^[#/]/, "")}`);
      if (route.view === "notes") navigate(notesHash(route));
      else setText("#notes-problem", `A namespace, and a key, is ${NAME_RULE}.`);
    });
    this.#path.addEventListener("input", () => setText("#notes-problem", ""));
    part("#notes-copy").addEventListener("click", () => copyPermalink(notesHash(this.#route)));
    part("#notes-form").addEventListener("click", () => {
      const { ns, files } = this.#route;
      navigate(notesHash({ view: "notes", ns, files, as: this.#namespace?.isBoard ? "list" : "board" }));
    });
    part("#note-close").addEventListener("click", () => navigate(parentHash(this.#route)));
    part("#note-new").addEventListener("click", () => this.#askForKey());
    part("#new-note-cancel").addEventListener("click", () => pick("#new-note-dialog", HTMLDialogElement).close());
    onSubmit("#new-note-form", () => this.#openNewNote());
    for (const event of ["trouble", "identity"]) window.addEventListener(event, () => this.#renderHeader());
    window.addEventListener("rights", () => this.close());
  }

  /** The board that was last open, or else the one that the manual starts with. */
  get boardHash() {
    const last = browserStore.recall(BOARD_STORAGE_KEY);
    const ns = last && rights.readsNotes(last) ? last : rights.namespaceLike("board");
    return notesHash({ view: "notes", ns, as: ns ? "board" : undefined });
  }

  /**
   * @param {NotesRoute} route
   * @param {AbortSignal} signal
   */
  open(route, signal) {
    const { ns, key } = route;
    this.#route = route;
    this.#path.value = [ns, key].filter(Boolean).join("/");
    setText("#notes-problem", "");
    part("#notes-view").classList.toggle("has-note", Boolean(key));
    part("#note").hidden = !key;
    this.#openNamespace(route);
    this.#note = ns && key ? new OpenNote(ns, key, signal, Boolean(this.#namespace?.reports(key))) : undefined;
    this.#list.open(route, signal);
    this.#board.open(route);
    this.#render();
    const clock = setInterval(() => this.#tick(), CLOCK_TICK_MS);
    signal.addEventListener("abort", () => clearInterval(clock));
  }

  close() {
    this.#namespaceVisit.abort();
    this.#namespace = undefined;
    this.#namespaceHash = "";
    this.#note = undefined;
  }

  /** @param {NotesRoute} route */
  #openNamespace(route) {
    const { ns } = route;
    const hash = notesHash({ ...route, key: undefined, q: undefined });
    if (hash === this.#namespaceHash) return;
    this.close();
    this.#list.clear();
    this.#board.clear();
    this.#namespaceHash = hash;
    this.#namespaceVisit = new AbortController();
    if (!ns || !rights.readsNotes(ns)) return;
    this.#namespace = new OpenNamespace({ ...route, ns }, this.#namespaceVisit.signal, {
      onChange: (notes) => this.#onChange(notes),
      onReset: () => this.#note?.refresh(),
    });
  }

  /** @param {Note[]} notes */
  #onChange(notes) {
    for (const note of notes) this.#note?.take(note);
    if (this.#isRedrawDue) return;
    this.#isRedrawDue = true;
    setTimeout(() => {
      this.#isRedrawDue = false;
      if (this.#namespace) this.#render();
    }, REDRAW_MS);
  }

  #askForKey() {
    this.#newKey.value = "";
    setText("#new-note-problem", "");
    pick("#new-note-dialog", HTMLDialogElement).showModal();
  }

  #openNewNote() {
    const key = this.#newKey.value.trim().toLowerCase();
    if (!NAME.test(key)) return setText("#new-note-problem", `A key is ${NAME_RULE}.`);
    navigate(notesHash({ ...this.#route, key }));
    this.#note?.editOnceRead();
  }

  #tick() {
    if (this.#namespace?.isBoard) this.#board.tick();
    else this.#list.tick();
    this.#note?.tick();
  }

  #render() {
    const namespace = this.#namespace;
    const isBoard = Boolean(namespace?.isBoard);
    const hadFocus = part(".notes").contains(document.activeElement);
    part("#note-list").hidden = isBoard;
    part("#board").hidden = !isBoard;
    this.#renderHeader();
    if (namespace?.isBoard) this.#board.render(namespace);
    else this.#list.render(namespace?.range);
    if (namespace?.isBoard) browserStore.keep(BOARD_STORAGE_KEY, namespace.range.ns);
    if (hadFocus && isFocusLost()) focusView();
  }

  #renderHeader() {
    const { ns } = this.#route;
    const namespace = this.#namespace;
    setText("#notes-title", namespace?.isBoard ? "Board" : "Notes");
    showStreamState("#notes-state", namespace?.state ?? "Loading");
    part("#notes-state").hidden = !namespace;
    setText("#notes-form", namespace?.isBoard ? "List" : "Board").hidden = !namespace || !canHoldTasks(ns ?? "");
    part("#notes-form").ariaLabel = namespace?.isBoard ? "Show as a list" : "Show as a board";
    part("#note-new").hidden = !ns || whyReadOnly(ns) !== "";
  }
}
