// A namespace as a board: its tasks in four columns, with the reserved files below.

/** A column starts with this many cards, and each press on its button adds as many more. */
const CARDS_PER_STEP = 50;
const COLUMNS = /** @type {const} */ (["todo", "blocked", "held", "done"]);

class Board {
  #filter = pick("#task-filter", HTMLInputElement);
  #form = new TaskForm();
  #reservations = new Reservations();
  #columns = COLUMNS.map((name) => new BoardColumn(name, () => this.#redraw()));
  /** @type {NotesRoute} */
  #route = { view: "notes" };
  /** @type {OpenNamespace | undefined} */
  #namespace;
  /** @type {Map<string, Card>} Those on show. */
  #cards = new Map();
  /** @type {string | undefined} The task that is open, or was open or had the focus last. */
  #currentKey;
  /** Whether the reader has moved here, and the board has yet to show them their place. */
  #hasMoved = false;

  constructor() {
    onTypingPause(this.#filter, () => {
      navigate(notesHash({ ...this.#route, key: undefined, q: this.#filter.value.trim() }), { replace: true });
    });
    part("#columns").addEventListener("focusin", ({ target }) => {
      const card = [...this.#cards].find(([, { element }]) => target instanceof Node && element.contains(target));
      if (card) this.#currentKey = card[0];
      this.#markCurrent();
    });
    part("#columns").addEventListener("keydown", (event) => this.#onArrow(event));
  }

  clear() {
    this.#cards.clear();
    this.#currentKey = undefined;
    for (const column of this.#columns) column.clear();
    setText("#board-problem", "");
  }

  /** @param {NotesRoute} route */
  open(route) {
    this.#route = route;
    this.#currentKey = route.key ?? this.#currentKey;
    this.#hasMoved = true;
    if (this.#filter.value.trim() !== (route.q ?? "")) this.#filter.value = route.q ?? "";
    this.#form.open(route.ns ?? "");
  }

  /** @param {OpenNamespace} namespace */
  render(namespace) {
    this.#namespace = namespace;
    const { range } = namespace;
    const notes = range.notes ?? new Map();
    const tasks = range.sorted.flatMap((note) => taskOf(note, notes) ?? []);
    const matches = this.#matchesOf(tasks);
    const focused = document.activeElement;
    const hadFocus = part("#columns").contains(focused);

    const oldCards = this.#cards;
    this.#cards = new Map();
    const cardOf = (/** @type {Task} */ task) => {
      const { key } = task.note;
      const card = oldCards.get(key) ?? new Card(key, () => navigate(notesHash({ ...this.#route, key })));
      this.#cards.set(key, card);
      card.show(task);
      return card;
    };
    for (const column of this.#columns) column.render(matches, cardOf);
    this.#markCurrent();
    // A card that has gone to another column takes the focus along.
    if (hadFocus && isFocusLost() && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
    if (hadFocus && isFocusLost()) focusFirst("#columns .current .task", "#board-status");
    if (range.notes && this.#hasMoved) this.#showPlace();

    this.#form.render(range);
    this.#reservations.render(this.#route, namespace.files);
    setText("#board-status", this.#statusWords(range, tasks, matches));
  }

  tick() {
    for (const card of this.#cards.values()) card.tick();
    this.#reservations.tick();
  }

  #redraw() {
    if (this.#namespace) this.render(this.#namespace);
  }

  /** @param {Task[]} tasks */
  #matchesOf(tasks) {
    const words = (this.#route.q ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length === 0) return tasks;
    return tasks.filter(({ note, hold }) => {
      const text = `${note.key} ${note.value} ${hold ? holderLabel(hold) : ""}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }

  #markCurrent() {
    const current = this.#cards.get(this.#currentKey ?? "");
    for (const column of this.#columns) column.setTabStop(current);
    const open = this.#cards.get(this.#route.key ?? "");
    for (const card of this.#cards.values()) {
      card.element.classList.toggle("open", card === open);
      card.element.classList.toggle("current", card === current);
    }
  }

  #showPlace() {
    this.#hasMoved = false;
    const card = this.#cards.get(this.#currentKey ?? "");
    if (!card || this.#filter === document.activeElement) return;
    card.element.scrollIntoView({ block: "nearest" });
    if (isFocusLost()) part(".task", card.element).focus();
  }

  /**
   * Left and right go to the nearest column that shows a card. Each column sees to up and down.
   * @param {KeyboardEvent} event
   */
  #onArrow(event) {
    const step = arrowStep(event, "ArrowLeft", "ArrowRight");
    if (!step) return;
    event.preventDefault();
    const stops = [...part("#columns").querySelectorAll("button")].filter(
      (button) => button.matches('.task[tabindex="0"]') && button.checkVisibility(),
    );
    const at = stops.findIndex((stop) => stop.closest(".column")?.contains(document.activeElement));
    focusInView(stops[at + step]);
  }

  /**
   * @param {NoteRange} range
   * @param {Task[]} tasks
   * @param {Task[]} matches
   */
  #statusWords({ ns, notes, nextAfter }, tasks, matches) {
    if (!notes) return "Loading tasks…";
    const taskKeys = new Set(tasks.flatMap(({ note }) => [note.key, note.key + HOLD_SUFFIX]));
    const otherCount = [...notes.keys()].filter((key) => !taskKeys.has(key)).length;
    const count = counted(tasks.length, "task");
    const sentences = [
      tasks.length === 0 && `No tasks in ${ns} yet. A task is a note that starts with “todo”.`,
      tasks.length > 0 && (this.#route.q ? `${wholeNumber.format(matches.length)} of ${count}.` : `${count}.`),
      otherCount > 0 && `The list has ${counted(otherCount, "other note")}.`,
      nextAfter && `The board is too large to show whole: keys after ${nextAfter} are left out, and count as not done.`,
    ];
    return sentences.filter(Boolean).join(" ");
  }
}

/** It shows only its first cards, so the work of drawing it does not grow with the board. */
class BoardColumn {
  #name;
  #element;
  #limit = CARDS_PER_STEP;
  /** @type {Card[]} */
  #cards = [];
  /** @type {Card | undefined} */
  #tabStop;

  /**
   * @param {Column} name
   * @param {() => void} redraw
   */
  constructor(name, redraw) {
    this.#name = name;
    this.#element = part(`#column-${name}`);
    walkWithArrows(part("ul", this.#element));
    part(".column-more", this.#element).addEventListener("click", () => {
      const shown = this.#cards.length;
      this.#limit += CARDS_PER_STEP;
      redraw();
      focusInView(itemsOf(this.#element)[shown]);
    });
  }

  clear() {
    this.#limit = CARDS_PER_STEP;
  }

  /**
   * @param {Task[]} tasks Of every column, in the order of their keys, which is the order in which agents take them.
   * @param {(task: Task) => Card} cardOf
   */
  render(tasks, cardOf) {
    const own = tasks.filter(({ column }) => column === this.#name);
    if (this.#name === "done") own.sort((one, other) => other.note.rev - one.note.rev);
    this.#cards = own.slice(0, this.#limit).map(cardOf);
    const rows = this.#cards.map(({ element }) => element);
    showRows(part("ul", this.#element), rows);
    const hiddenCount = own.length - rows.length;
    setText(".column-count", wholeNumber.format(own.length), this.#element);
    const moreWords = `Show ${Math.min(hiddenCount, CARDS_PER_STEP)} more`;
    setText(".column-more", moreWords, this.#element).hidden = hiddenCount === 0;
  }

  /** @param {Card | undefined} current Tab comes to one card of each column: this, or else the one that it came to last. */
  setTabStop(current) {
    const stop = [current, this.#tabStop].find((card) => card && this.#cards.includes(card)) ?? this.#cards[0];
    for (const card of this.#cards) card.setTabStop(card === stop);
    this.#tabStop = stop;
  }
}
