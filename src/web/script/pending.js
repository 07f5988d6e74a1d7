// The outbox on show: the open room's messages below its timeline, and a line about those for other rooms.

/** @type {Record<Outgoing["state"], {label: string, outlook?: string, actions: Record<string, string>}>} */
const PENDING_STATES = {
  waiting: {
    label: "Waiting to send.",
    outlook: "It will go by itself.",
    actions: { edit: "Edit", discard: "Discard" },
  },
  sending: { label: "Sending…", actions: {} },
  unconfirmed: {
    label: "Not confirmed.",
    outlook: "It will be sent if it has not arrived.",
    actions: { stop: "Stop trying" },
  },
  refused: { label: "Not sent.", actions: { resend: "Try again", edit: "Edit", discard: "Discard" } },
  undecided: {
    label: "Not confirmed.",
    outlook: "Send it again?",
    actions: { resend: "Send again", edit: "Edit", discard: "Discard" },
  },
};

class PendingList {
  #list = part("#pending");
  /** @type {Map<string, HTMLElement>} By write id. */
  #rows = new Map();
  /** @type {string | undefined} */
  #room;
  /** @type {(message: Outgoing) => boolean} */
  #isInTimeline = () => false;

  constructor() {
    for (const event of ["outbox", "access"]) window.addEventListener(event, () => this.render());
    const elsewhere = pick("#unsent-open", HTMLButtonElement);
    elsewhere.addEventListener("click", () => navigate(roomHash(elsewhere.value)));
    this.render();
  }

  /**
   * @param {string} room
   * @param {AbortSignal} signal Aborted when the reader leaves the room.
   * @param {(message: Outgoing) => boolean} isInTimeline
   */
  open(room, signal, isInTimeline) {
    this.#room = room;
    this.#isInTimeline = isInTimeline;
    signal.addEventListener("abort", () => {
      this.#room = undefined;
      this.render();
    });
    this.render();
  }

  render() {
    const { messages } = outbox;
    // The stream can bring a message before the reply to its own post does.
    const hasArrived = (/** @type {Outgoing} */ message) => message.state === "sending" && this.#isInTimeline(message);
    const here = messages.filter((message) => message.room === this.#room && !hasArrived(message));
    const hadFocus = this.#list.contains(document.activeElement);
    this.#rows = new Map(here.map((message) => [message.id, this.#row(message)]));
    showRows(this.#list, [...this.#rows.values()]);
    if (hadFocus && isFocusLost()) focusFirst("#composer-text", "#log");
    this.#showElsewhere(messages.filter(({ room }) => room !== this.#room));
  }

  /** @param {Outgoing[]} messages */
  #showElsewhere(messages) {
    const room = messages[0]?.room;
    const count = counted(messages.length, "message");
    setText("#unsent-text", room ? `${count} of yours ${messages.length > 1 ? "are" : "is"} still in the outbox.` : "");
    const button = pick("#unsent-open", HTMLButtonElement);
    button.hidden = !room;
    button.value = room ?? "";
    setText("#unsent-open", room ? `Open ${room}` : "");
  }

  /** @param {Outgoing} message */
  #row(message) {
    const row = this.#rows.get(message.id) ?? this.#newRow(message);
    const { label, outlook, actions } = PENDING_STATES[message.state];
    const cause = message.state === "sending" ? "" : message.cause;
    const words = [label, cause, cause && outlook].filter(Boolean).join(" ");
    if (cause && part(".pending-state", row).textContent !== words) setText("#announcer", words);
    setText(".pending-author", authorLabel(message.from), row);
    setText(".pending-state", words, row);
    row.dataset.state = message.state;
    for (const button of row.querySelectorAll("button")) {
      button.hidden = !(button.value in actions) || (button.value === "resend" && composer.isClosed);
      button.textContent = actions[button.value] ?? "";
    }
    return row;
  }

  /** @param {Outgoing} message */
  #newRow(message) {
    const row = newRow("#pending-row");
    setText(".text", message.text, row);
    row.addEventListener("click", ({ target }) => {
      // The message has changed since its row was made.
      const current = outbox.messages.find(({ id }) => id === message.id);
      if (current && target instanceof HTMLButtonElement) this.#act(target.value, current);
    });
    return row;
  }

  /**
   * @param {string} action
   * @param {Outgoing} message
   */
  #act(action, message) {
    switch (action) {
      case "resend": {
        const did = message.lacksSignature ? identity.signer?.did : undefined;
        return outbox.add({ ...message, from: did ?? message.from });
      }
      case "stop":
        return outbox.stop(message);
      case "edit":
        composer.takeBack(message.text);
        return outbox.remove(message);
      case "discard":
        return outbox.remove(message);
    }
  }
}
