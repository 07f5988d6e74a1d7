// The form that adds a task to the board.

const TASK_DRAFT_STORAGE_PREFIX = "technocore-chat.task.";

class TaskForm {
  #text = pick("#task-text", HTMLInputElement);
  #needs = pick("#task-needs", HTMLInputElement);
  #key = pick("#task-key", HTMLInputElement);
  #fields = [this.#text, this.#needs, this.#key];
  #ns = "";
  /** @type {Draft | undefined} */
  #draft;
  /** @type {NoteRange | undefined} */
  #range;
  /** @type {string[]} The keys that this form has used, which a late stream may not have brought yet. */
  #usedKeys = [];
  #isWriting = false;

  constructor() {
    onSubmit("#task-form", () => spawn(this.#add()));
    part("#task-form").addEventListener("input", () => {
      this.#complain("");
      this.#keepDraft();
    });
  }

  /** @param {string} ns */
  open(ns) {
    if (ns !== this.#ns) {
      this.#usedKeys = [];
      this.#complain("");
    }
    this.#ns = ns;
    this.#draft = new Draft(TASK_DRAFT_STORAGE_PREFIX + ns);
    const values = JSON.parse(this.#draft.text || "[]");
    for (const [at, field] of this.#fields.entries()) field.value = values[at] ?? "";
  }

  /** @param {NoteRange} range */
  render(range) {
    this.#range = range;
    part("#task-form").hidden = !range.notes || !rights.writesNotes(range.ns);
    this.#key.placeholder = nextTaskKey([...(range.notes?.keys() ?? []), ...this.#usedKeys]);
  }

  #keepDraft() {
    const values = this.#fields.map((field) => field.value);
    this.#draft?.keep(values.some(Boolean) ? JSON.stringify(values) : "");
  }

  async #add() {
    const ns = this.#ns;
    const text = withoutTokens(sweep(this.#text.value)).replace(/^todo[\s:]+/i, "");
    const key = this.#key.value.trim().toLowerCase() || this.#key.placeholder;
    const needs = this.#needs.value
      .toLowerCase()
      .split(/[\s,]+/)
      .filter(Boolean);
    const problem = this.#isWriting ? "The last task is still on its way." : this.#findProblem(text, key, needs);
    this.#complain(problem);
    if (problem) return;

    // A second try must use the same key, or a task whose reply was lost would be added twice.
    this.#key.value = key;
    this.#keepDraft();
    const value = ["todo", needs.length > 0 && `needs:${needs.join(",")}`, text].filter(Boolean).join(" ");
    const sent = new Map(this.#fields.map((field) => [field, field.value]));
    this.#setWriting(true);
    const reply = await writeNote(absentNote(ns, key), value);
    this.#setWriting(false);
    const isAdded = reply.status === 200 || reply.problem?.value === value;
    if (isAdded) toast(`${key} added`);
    if (ns !== this.#ns) return;
    if (isAdded || reply.problem?.code === "conflict") this.#usedKeys.push(key);
    if (isAdded) this.#clearSent(sent);
    else if (reply.problem?.code === "conflict") this.#complain(`Not added: ${key} exists. Give another key, or none.`);
    else this.#complain(failureWords(reply, "Not added"));
    if (this.#range) this.render(this.#range);
  }

  /**
   * @param {string} text
   * @param {string} key
   * @param {string[]} needs
   */
  #findProblem(text, key, needs) {
    const badNeed = needs.find((need) => !NAME.test(need) || need === key);
    if (!text) return "Say what is to be done.";
    if (!NAME.test(key)) return `A key is ${NAME_RULE}.`;
    if (hasClass(key, "p")) return "A key that starts with p- is unlisted, so no agent would find the task.";
    if (!canBeHeld(key) || key.endsWith(HOLD_SUFFIX))
      return "A task's key has up to 43 characters, and no final -held.";
    if (badNeed) return `A task cannot wait for “${badNeed}”. Give the keys of other tasks.`;
    return "";
  }

  /** @param {Map<HTMLInputElement, string>} sent Whatever has been typed after it since is the next task. */
  #clearSent(sent) {
    for (const [field, value] of sent) {
      if (field.value.startsWith(value)) field.value = field.value.slice(value.length);
    }
    this.#complain("");
    this.#keepDraft();
  }

  /** @param {boolean} isWriting */
  #setWriting(isWriting) {
    this.#isWriting = isWriting;
    setText("#task-add", isWriting ? "Adding…" : "Add");
  }

  /** @param {string} words */
  #complain(words) {
    setText("#task-problem", words);
  }
}
