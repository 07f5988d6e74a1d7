// One task as a card of the board, and what a person can do with it.

const CARD_CHARS = 300;

class Card {
  element = newRow("#task-card");
  #opener = pick(".task", HTMLButtonElement, this.element);
  /** @type {Task | undefined} */
  #task;
  #isWriting = false;
  /** @type {boolean | undefined} */
  #isTabStop;

  /**
   * @param {string} key
   * @param {() => void} open
   */
  constructor(key, open) {
    this.#opener.value = key;
    this.#opener.addEventListener("click", open);
    setText(".key-name", key, this.element);
    const release = part(".task-release", this.element);
    release.ariaLabel = `Release ${key}`;
    release.addEventListener("click", () => spawn(this.#release()));
    const finish = part(".task-finish", this.element);
    finish.ariaLabel = `Mark done: ${key}`;
    finish.addEventListener("click", () => spawn(this.#finish()));
  }

  /** @param {Task} task */
  show(task) {
    const old = this.#task;
    this.#task = task;
    if (old?.note === task.note && old.hold === task.hold && old.obstacle === task.obstacle) return;
    const { note, text, hold, obstacle = "" } = task;
    const mayWrite = rights.writesNotes(note.ns);
    setText(".task-text", shortened(text, CARD_CHARS), this.element);
    setText(".task-obstacle", shortened(obstacle, CARD_CHARS), this.element);
    setText(".task-by", note.by ? `by ${note.by}` : "", this.element);
    part(".task-release", this.element).hidden = !mayWrite || !hold || Boolean(hold.isUnreadable);
    part(".task-finish", this.element).hidden = !mayWrite || !isTodo(note);
    part(".task-hold", this.element).hidden = !hold;
    this.tick();
  }

  tick() {
    const { note, hold } = this.#task ?? {};
    if (!note || !hold) return;
    // Taking a task writes it afresh, and renewing the hold does not, so the task's age is that of the hold.
    const duration = `for ${durationLabel(Math.max(1, Math.floor(ageSeconds(note))))}`;
    const token = hold.by && hold.by !== hold.value && `by ${hold.by}`;
    setText(".task-holder", holderLabel(hold), this.element);
    setText(".task-times", [token, duration, leaseLabel(hold)].filter(Boolean).join(" · "), this.element);
  }

  /** @param {boolean} isStop Whether Tab comes to this card's buttons. */
  setTabStop(isStop) {
    if (this.#isTabStop === isStop) return;
    this.#isTabStop = isStop;
    for (const button of this.element.querySelectorAll("button")) button.tabIndex = isStop ? 0 : -1;
  }

  async #release() {
    const { note, hold } = this.#task ?? {};
    if (!note || !hold) return;
    const question = `Release ${note.key} from ${holderLabel(hold)}? Any agent can then take it.`;
    await this.#change(question, "Release the task", () => deleteNote(hold), null, "released");
  }

  async #finish() {
    const { note, text, hold } = this.#task ?? {};
    if (!note) return;
    const value = doneValue(note.value ?? "");
    const warning = hold ? ` ${holderLabel(hold)} is working on it.` : "";
    const question = `Mark ${note.key} done? “${shortened(text ?? "", PREVIEW_CHARS)}”${warning}`;
    await this.#change(question, "Mark it done", () => writeNote(note, value), value, "marked done");
  }

  /**
   * Cards move as agents work, so a press can land on another than was meant. The question names the task.
   * @param {string} question
   * @param {string} action
   * @param {() => Promise<Reply>} write
   * @param {string | null} wanted The value that the write leaves. An earlier try may have left it already.
   * @param {string} outcome
   */
  async #change(question, action, write, wanted, outcome) {
    if (this.#isWriting || !(await confirmed(question, action))) return;
    const key = this.#opener.value;
    setText("#board-problem", "");
    this.#setWriting(true);
    const reply = await write();
    this.#setWriting(false);
    if (reply.status === 200 || reply.problem?.value === wanted) return toast(`${key} ${outcome}`);
    const isChanged = reply.problem?.code === "conflict";
    const words = isChanged
      ? `Not ${outcome}: it has changed. Look at it again.`
      : failureWords(reply, `Not ${outcome}`);
    if (part("#board").checkVisibility()) setText("#board-problem", `${key}: ${words}`);
    else toast(`${key}: ${words}`);
  }

  /** @param {boolean} isWriting */
  #setWriting(isWriting) {
    this.#isWriting = isWriting;
    this.element.ariaBusy = String(isWriting);
  }
}

/** @param {Note} hold Anyone can write one by hand, so its value need not be a nick. */
function holderLabel({ value }) {
  if (value === null) return "an unreadable hold";
  return NAME.test(value.trim()) ? `~${value.trim()}` : shortened(sweep(value), 48);
}
