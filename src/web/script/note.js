// An open note: its value as it changes, and the editor.

const EDIT_STORAGE_PREFIX = "technocore-chat.edit.";

/**
 * @typedef {object} Edit It is kept in the browser until it is saved or cancelled.
 * @property {string} text
 * @property {string | null} original The value that the writer started from.
 * @property {string} [sent] The value of a save that may have been stored.
 */

class OpenNote {
  #box = pick("#note-text", HTMLTextAreaElement);
  #ns;
  #key;
  #signal;
  /** @type {Note | undefined} Unknown until it has been read. */
  #note;
  /** @type {Edit | undefined} */
  #edit;
  /** @type {Promise<Reply> | undefined} The write that is under way. */
  #writing;
  /** Whether a deletion got no reply, so that only reading the note can confirm it. */
  #isDeleteInDoubt = false;
  /** Aborted to make the poll start again from a version that was read beside it. */
  #poll = new AbortController();

  /**
   * @param {string} ns
   * @param {string} key
   * @param {AbortSignal} signal Aborted when the reader leaves.
   */
  constructor(ns, key, signal) {
    this.#ns = ns;
    this.#key = key;
    this.#signal = signal;
    this.#edit = JSON.parse(recall(this.#storageKey) || "null") ?? undefined;
    this.#box.value = this.#edit?.text ?? "";
    setText("#note-name", `${ns}/${key}`);
    this.#complain("");

    const onClick = (/** @type {string} */ selector, /** @type {() => void} */ act) =>
      part(selector).addEventListener("click", act, { signal });
    onClick("#note-edit", () => this.#startEditing());
    onClick("#note-cancel", () => this.#stopEditing());
    onClick("#note-save", () => spawn(this.#save()));
    onClick("#note-replace", () => spawn(this.#save()));
    onClick("#note-delete", () => spawn(this.#delete()));
    this.#box.addEventListener("input", () => this.#changeEdit({ text: this.#box.value }), { signal });
    window.addEventListener("identity", () => this.#render(), { signal });
    const clock = setInterval(() => showNoteTimes(this.#note, part("#note")), CLOCK_TICK_MS);
    signal.addEventListener("abort", () => clearInterval(clock));
    this.#render();
    spawn(this.#follow());
  }

  get #storageKey() {
    return `${EDIT_STORAGE_PREFIX}${this.#ns}/${this.#key}`;
  }

  /** Values are compared and not revs, since an agent that renews its lease has changed nothing that matters. */
  get #hasConflict() {
    return this.#edit !== undefined && this.#note !== undefined && this.#note.value !== this.#edit.original;
  }

  /** Reads the note at once, and from then on each time that it changes. It ends any earlier call. */
  async #follow() {
    this.#poll.abort();
    this.#poll = new AbortController();
    const signal = AbortSignal.any([this.#signal, this.#poll.signal]);
    for (let poll = false; ; poll = true) {
      const params = { rev: this.#note?.rev ?? 0 };
      const note = await read(`/kv/${this.#ns}/${this.#key}`, params, signal, { poll });
      const hasChanged = this.#note !== undefined && this.#note.value !== note.value;
      // Every write names the rev that it replaces, so a new rev decides it, however late its reply comes.
      if (note.rev !== this.#note?.rev) this.#writing = undefined;
      this.#note = { ...note, readAt: Date.now() };
      if (hasChanged) window.dispatchEvent(new Event("note-changed"));
      if (this.#edit?.sent === note.value) this.#finishSave(note.value, note.rev);
      if (this.#isDeleteInDoubt && note.value === null) this.#finishDelete();
      this.#render();
    }
  }

  #startEditing() {
    const original = this.#note?.value ?? null;
    this.#box.value = original ?? "";
    this.#edit = { text: this.#box.value, original };
    this.#changeEdit({});
    this.#box.focus();
  }

  /** @param {Partial<Edit>} changes */
  #changeEdit(changes) {
    if (!this.#edit) return;
    keep(this.#storageKey, JSON.stringify(Object.assign(this.#edit, changes)));
    this.#complain("");
    this.#render();
  }

  #stopEditing() {
    const hadFocus = part("#note-editor").contains(document.activeElement);
    this.#edit = undefined;
    keep(this.#storageKey, "");
    this.#complain("");
    this.#render();
    if (hadFocus) focusFirst("#note-edit", "#note");
  }

  async #save() {
    if (!this.#edit || !this.#note || this.#writing) return;
    const content = noteValue(this.#ns, this.#edit.text, this.#edit.original);
    // Saving over someone's change is the writer's choice by now, so that version becomes the starting point.
    this.#changeEdit({ sent: content.value, original: this.#note.value });
    const reply = await this.#write(writeNote(this.#ns, this.#note, content));
    if (this.#edit?.sent !== content.value) return;
    if (reply.status === 200) return this.#finishSave(content.value, reply.json.rev);
    if (leavesDoubt(reply)) return this.#complain(`Not confirmed. ${refusalAdvice(reply)} Saving again is safe.`);
    this.#complain(`Not saved. ${refusalAdvice(reply)}`);
  }

  /**
   * @param {string} value What the server is now known to have taken.
   * @param {number} rev The rev that it gave that value.
   */
  #finishSave(value, rev) {
    if (!this.#edit || !this.#note) return;
    const { text, original } = this.#edit;
    // The read that follows a write may be slow, and until then the old version would look like someone's change.
    if (this.#note.value === original) this.#note = { ...this.#note, value, rev, age_seconds: 0 };
    toast("Note saved");
    // What was typed while the save was on its way is still to be saved.
    if (noteValue(this.#ns, text, original).value === value) this.#stopEditing();
    else this.#changeEdit({ sent: undefined, original: value });
  }

  async #delete() {
    const seen = this.#note;
    if (!seen || this.#writing) return;
    if (!(await confirmed(`Delete ${this.#ns}/${this.#key}? This cannot be undone.`, "Delete the note"))) return;
    const note = this.#note?.value === seen.value ? this.#note : seen;
    const reply = await this.#write(deleteNote(this.#ns, note));
    if (reply.status === 200) return this.#finishDelete();
    if (reply.status === 409)
      return this.#complain("Not deleted: someone changed the note meanwhile. Look at it again.");
    this.#isDeleteInDoubt = leavesDoubt(reply);
    this.#complain(`${this.#isDeleteInDoubt ? "Not confirmed" : "Not deleted"}. ${refusalAdvice(reply)}`);
  }

  #finishDelete() {
    this.#isDeleteInDoubt = false;
    this.#complain("");
    toast("Note deleted");
  }

  /** @param {Promise<Reply>} writing */
  async #write(writing) {
    this.#writing = writing;
    this.#complain("");
    this.#render();
    const reply = await writing;
    // An edit that the reader has left is settled when they return, by comparing what was sent with the note.
    if (this.#signal.aborted && reply.status !== 200) toast(`The change to ${this.#key} was not confirmed`);
    this.#signal.throwIfAborted();
    if (this.#writing === writing) this.#writing = undefined;
    this.#render();
    spawn(this.#follow());
    return reply;
  }

  /** @param {string} words */
  #complain(words) {
    const problem = setText("#note-problem", words);
    if (words) problem.scrollIntoView({ block: "nearest" });
  }

  #render() {
    const hadFocus = part("#note").contains(document.activeElement);
    const value = this.#note?.value ?? null;
    const readOnlyWords = whyReadOnly(this.#ns);
    const absentWords = "There is no such note. It was never written, or it has expired or been deleted.";
    setText("#note-status", !this.#note ? "Loading…" : value === null ? absentWords : readOnlyWords);
    showNoteTimes(this.#note, part("#note"));
    const shown = setText("#note-value", value ?? "");
    shown.classList.toggle("code", /[\n\t]/.test(value ?? ""));
    shown.hidden = value === null || (this.#edit !== undefined && !this.#hasConflict);

    part("#note-actions").hidden = !this.#note || this.#edit !== undefined || readOnlyWords !== "";
    setText("#note-edit", value === null ? "Write this note" : "Edit");
    part("#note-delete").hidden = value === null;
    this.#renderEditor();
    if (hadFocus && isFocusLost()) focusFirst("#note-text", "#note-edit", "#note");
  }

  #renderEditor() {
    const edit = this.#edit;
    const change = this.#note?.value === null ? "was deleted, or expired," : "was changed by someone else";
    const conflictWords = `This note ${change} while you were editing. Your text is still here.`;
    setText("#note-conflict", this.#hasConflict ? conflictWords : "");
    part("#note-editor").hidden = !edit;
    if (!edit) return;
    // Replacing has a button of its own, so that a change which comes just before a press on Save is not lost.
    pick("#note-save", HTMLButtonElement).disabled = this.#hasConflict || !this.#note;
    setText("#note-save", this.#writing ? "Saving…" : "Save");
    part("#note-replace").hidden = !this.#hasConflict;

    const { value } = noteValue(this.#ns, edit.text, null);
    const hasLease = this.#note && leaseSecondsLeft(this.#note) !== undefined;
    const sweepWords = this.#ns === TOPIC_NAMESPACE ? "Line breaks and invisible characters" : "Invisible characters";
    const hints = [
      value.trim() !== edit.text.trim() && `${sweepWords} will become spaces.`,
      hasLease && "The note will still expire when it is due to.",
    ];
    setText("#note-hint", hints.filter(Boolean).join(" "));
  }
}
