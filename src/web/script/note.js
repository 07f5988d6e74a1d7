// An open note: its value as it changes, and deleting it. The editor is in editor.js.

class OpenNote {
  #ns;
  #key;
  #signal;
  #editor;
  /** @type {Note | undefined} Unknown until it has been read. */
  #note;
  /** Versions come by the stream, by reads and in replies to writes, so an older one can follow a newer. */
  #highestRev = 0;
  #versionsTaken = 0;
  #editsOnceRead = false;
  #isDeleting = false;
  /** Whether a deletion got no reply, so that only reading the note can confirm it. */
  #isDeleteInDoubt = false;

  /**
   * @param {string} ns
   * @param {string} key
   * @param {AbortSignal} signal Aborted when the reader leaves.
   * @param {boolean} isReported Whether the namespace's feed will bring its changes to `take`.
   */
  constructor(ns, key, signal, isReported) {
    this.#ns = ns;
    this.#key = key;
    this.#signal = signal;
    this.#editor = new Editor(ns, key, signal, {
      onChange: () => this.#render(),
      onWritten: (note) => (note ? this.take(note) : this.refresh()),
    });
    setText("#note-name", `${ns}/${key}`);
    complainOfNote("");
    part("#note-edit").addEventListener("click", () => this.#editor.start(), { signal });
    part("#note-delete").addEventListener("click", () => spawn(this.#delete()), { signal });
    window.addEventListener("identity", () => this.#render(), { signal });
    this.#render();
    if (isReported) this.refresh();
    else spawn(followNote(ns, key, signal, (note) => this.take(note)));
  }

  editOnceRead() {
    this.#editsOnceRead = true;
    part("#note").focus();
  }

  refresh() {
    const taken = this.#versionsTaken;
    const take = (/** @type {Note} */ note) => {
      // An absent note has no rev to say how recent it is, so it must not cross another version.
      if (taken === this.#versionsTaken || note.rev > this.#highestRev) this.take(note);
    };
    spawn(readNote(this.#ns, this.#key, this.#signal).then(take));
  }

  /** @param {Note} note */
  take(note) {
    if (note.ns !== this.#ns || note.key !== this.#key) return;
    const isStale = note.rev < this.#highestRev || (note.rev === this.#highestRev && this.#note?.value === null);
    if (note.value !== null && isStale) return;
    this.#highestRev = Math.max(this.#highestRev, note.rev);
    this.#versionsTaken++;
    this.#note = note;
    this.#editor.take(note);
    if (this.#isDeleteInDoubt && note.value === null) this.#finishDelete();
    this.#render();
    if (this.#editsOnceRead && part("#note").contains(document.activeElement)) this.#editor.start();
    this.#editsOnceRead = false;
  }

  tick() {
    showNoteFacts(this.#note, part("#note"));
  }

  async #delete() {
    const seen = this.#note;
    if (!seen || this.#isDeleting) return;
    if (!(await confirmed(`Delete ${this.#ns}/${this.#key}? This cannot be undone.`, "Delete the note"))) return;
    complainOfNote("");
    this.#isDeleting = true;
    const reply = await deleteNote(seen);
    this.#isDeleting = false;
    if (this.#signal.aborted && reply.status !== 200) toast(`${this.#key} may not have been deleted`);
    this.#signal.throwIfAborted();
    if (reply.status === 200 || reply.problem?.value === null) {
      this.#finishDelete();
    } else if (reply.status === 409) {
      complainOfNote("Not deleted: someone changed the note meanwhile. Look at it again.");
    } else {
      this.#isDeleteInDoubt = leavesDoubt(reply);
      complainOfNote(failureWords(reply, "Not deleted"));
    }
    this.refresh();
  }

  #finishDelete() {
    this.#isDeleteInDoubt = false;
    complainOfNote("");
    toast("Note deleted");
  }

  #render() {
    const hadFocus = part("#note").contains(document.activeElement);
    const note = this.#note;
    const value = note?.value ?? null;
    const { isOpen } = this.#editor;
    const mayChange = note !== undefined && !note.isUnreadable && whyReadOnly(this.#ns, this.#key) === "";
    setText("#note-status", this.#statusWords());
    this.tick();
    part("#note-actions").hidden = isOpen || !mayChange;
    setText("#note-edit", value === null ? "Write this note" : "Edit");
    part("#note-delete").hidden = value === null;

    const shown = part("#note-value");
    shown.classList.toggle("code", isOpen || /[\n\t]/.test(value ?? ""));
    if (!isOpen && shown.childElementCount > 0) shown.replaceChildren();
    if (!isOpen) setText("#note-value", value ?? "");
    part("#note-theirs").hidden = value === null || (isOpen && !this.#editor.hasConflict);
    this.#editor.render(mayChange);
    if (hadFocus && isFocusLost()) focusFirst("#note-text", "#note-edit", "#note");
  }

  #statusWords() {
    if (!this.#note) return "Loading…";
    if (this.#note.isUnreadable) {
      return "This note is damaged on the server, and cannot be read. The operator can restore or delete it.";
    }
    if (this.#note.value === null)
      return "There is no such note. It was never written, or it has expired or been deleted.";
    return whyReadOnly(this.#ns, this.#key);
  }
}

/** @param {string} words */
function complainOfNote(words) {
  setText("#note-problem", words);
}
