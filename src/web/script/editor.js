// Editing a note while agents may change it too. A save never replaces a value that the writer was not warned of.

const EDIT_STORAGE_PREFIX = "technocore-chat.edit.";

/**
 * @typedef {object} Edit It is kept in the browser until it is saved or cancelled.
 * @property {string} text
 * @property {string | null} original The value that the writer started from.
 * @property {number} [ttl] That of the note when it was last seen, if it was a lease.
 * @property {string} [sent] The value of a save that may have been stored.
 * @typedef {object} EditorListener
 * @property {() => void} onChange
 * @property {(note?: Note) => void} onWritten A save has ended, with this version or with one that is not known.
 */

class Editor {
  #box = pick("#note-text", HTMLTextAreaElement);
  #ns;
  #signal;
  #listener;
  #draft;
  /** @type {Note | undefined} Unknown until it has been read. */
  #note;
  /** @type {Edit | undefined} */
  #edit;
  /** @type {string | null | undefined} Someone else's value that the writer was warned of, and so may replace. */
  #warnedOf;
  /** @type {Promise<Reply> | undefined} The save that is under way. */
  #saving;

  /**
   * @param {string} ns
   * @param {string} key
   * @param {AbortSignal} signal Aborted when the reader leaves.
   * @param {EditorListener} listener
   */
  constructor(ns, key, signal, listener) {
    this.#ns = ns;
    this.#signal = signal;
    this.#listener = listener;
    this.#draft = new Draft(`${EDIT_STORAGE_PREFIX}${ns}/${key}`);
    this.#edit = this.#draft.text ? JSON.parse(this.#draft.text) : undefined;
    this.#box.value = this.#edit?.text ?? "";
    // The second click of a double click is no answer to a warning that the first has raised.
    const onSave = (/** @type {MouseEvent} */ { detail }) => detail > 1 || spawn(this.#save());
    part("#note-save").addEventListener("click", onSave, { signal });
    part("#note-replace").addEventListener("click", onSave, { signal });
    part("#note-cancel").addEventListener("click", () => spawn(this.#cancel()), { signal });
    this.#box.addEventListener("input", () => this.#change({ text: this.#box.value }), { signal });
  }

  get isOpen() {
    return this.#edit !== undefined;
  }

  /** Values are compared and not revs, since an agent that renews its lease has changed nothing that matters. */
  get hasConflict() {
    return this.#edit !== undefined && this.#note !== undefined && this.#note.value !== this.#edit.original;
  }

  start() {
    if (!this.#note) return;
    if (!this.#edit) {
      const original = this.#note.value;
      this.#box.value = original ?? "";
      this.#edit = { text: this.#box.value, original };
      this.#change({ ttl: leaseSeconds(this.#note) });
    }
    this.#box.focus();
  }

  /** @param {Note} note The latest version. */
  take(note) {
    this.#note = note;
    if (!this.#edit) return;
    if (note.value !== null) this.#edit.ttl = leaseSeconds(note);
    if (this.#edit.sent === note.value) this.#finishSave(note.value);
    if (!this.hasConflict) this.#warnedOf = undefined;
    else if (this.#warnedOf === undefined) this.#warnedOf = note.value;
  }

  /** @param {boolean} mayChange */
  render(mayChange) {
    const edit = this.#edit;
    const { hasConflict } = this;
    part("#note").classList.toggle("conflicting", hasConflict);
    part("#note-editor").hidden = !edit;
    part("#note-buttons").hidden = !edit;
    setText("#note-conflict", hasConflict ? this.#conflictWords() : "");
    setText("#note-hint", edit ? this.#hintWords(edit) : "");
    if (!edit) return;

    const theirs = asInTextBox(this.#note?.value ?? "");
    const isCompared = hasConflict && theirs !== "";
    if (isCompared) showMarked(part("#note-value"), theirs, differingLines(theirs, edit.text));
    // A text box cannot mark its lines, so a copy behind it does.
    const mine = isCompared ? edit.text : "";
    showMarked(part("#note-backdrop"), mine && `${mine}\n`, mine ? differingLines(mine, theirs) : []);
    // Replacing has a button of its own, so that a change which comes just before a press on Save is not lost.
    pick("#note-save", HTMLButtonElement).disabled = hasConflict || !mayChange;
    setText("#note-save", this.#saving ? "Saving…" : "Save");
    part("#note-replace").hidden = !hasConflict || !mayChange;
  }

  /** @param {Partial<Edit>} changes */
  #change(changes) {
    if (!this.#edit) return;
    this.#draft.keep(JSON.stringify(Object.assign(this.#edit, changes)));
    complainOfNote("");
    this.#listener.onChange();
  }

  async #cancel() {
    const isChanged = this.#edit?.text !== asInTextBox(this.#edit?.original ?? "");
    if (!isChanged || (await confirmed("Discard your changes to this note?", "Discard them"))) this.#stop();
  }

  #stop() {
    this.#edit = undefined;
    this.#warnedOf = undefined;
    this.#draft.keep("");
    complainOfNote("");
    this.#listener.onChange();
  }

  async #save() {
    const edit = this.#edit;
    const note = this.#note;
    if (!edit || !note || this.#saving) return;
    if (this.hasConflict && note.value !== this.#warnedOf) return this.#warnAgain(note);

    const value = noteValue(this.#ns, edit.text, edit.original);
    const saving = writeNote(note, value, note.value === null ? edit.ttl : undefined);
    this.#saving = saving;
    this.#change({ sent: value });
    const reply = await saving;
    // An edit that the reader has left is settled when they return, by comparing what was sent with the note.
    if (this.#signal.aborted && reply.status !== 200) toast(`The change to ${note.key} was not confirmed`);
    this.#signal.throwIfAborted();
    // The stream may have confirmed the save before its own reply came.
    if (this.#saving !== saving) return;
    this.#saving = undefined;
    if (reply.status === 200) {
      const { rev = note.rev, by } = reply.json;
      const secondsLeft = leaseSecondsLeft(note) ?? edit.ttl ?? null;
      this.#listener.onWritten(received({ ...note, value, rev, by, age_seconds: 0, expires_in_seconds: secondsLeft }));
      if (edit.sent === value) this.#finishSave(value);
    } else {
      this.#listener.onChange();
      complainOfNote(failureWords(reply, "Not saved"));
      this.#listener.onWritten();
    }
  }

  /** @param {Note} note It has changed since the warning, and the writer may not have noticed. */
  #warnAgain(note) {
    this.#warnedOf = note.value;
    this.#listener.onChange();
    complainOfNote("Not saved: the note has changed again since the warning. Look at it, and then press again.");
    focusFirst("#note-value", "#note");
    part("#note-value").querySelector("mark")?.scrollIntoView({ block: "nearest" });
  }

  /** @param {string} value What the server is now known to have taken. */
  #finishSave(value) {
    const edit = this.#edit;
    if (!edit) return;
    this.#saving = undefined;
    edit.sent = undefined;
    toast("Note saved");
    // What was typed while the save was on its way is still to be saved.
    if (noteValue(this.#ns, edit.text, edit.original) === value) this.#stop();
    else this.#change({ original: value });
  }

  #conflictWords() {
    if (this.#note?.value === null) return "This note was deleted, or expired, while you were editing.";
    const again = this.#note?.value === this.#warnedOf ? "" : " again";
    return `This note was changed${again} by someone else while you were editing. The lines that differ are marked.`;
  }

  /** @param {Edit} edit */
  #hintWords({ text, ttl }) {
    const isGone = this.#note?.value === null;
    const hints = [
      this.#ns === TOPIC_NAMESPACE &&
        sweep(text) !== text.trim() &&
        "Line breaks and invisible characters will become spaces.",
      withoutTokens(text) !== text && TOKEN_WORDS,
      ttl &&
        (isGone
          ? `Once saved, it will expire in ${durationLabel(ttl)}.`
          : "The note will still expire when it is due to."),
    ];
    return hints.filter(Boolean).join(" ");
  }
}
