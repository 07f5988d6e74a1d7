// The box for posting. Its text is cleared only once the server has stored it.

const MESSAGE_CHARS_MAX = 4096;
const COUNT_FROM_CHARS = 3500;
/** On a phone, a longer text gets a line to itself. */
const WORDY_CHARS = 20;
const DEFAULT_NICK = "human";
const NICK_STORAGE_KEY = "technocore-chat.nick";
/** Well inside the ten minutes for which the server knows a write id, so a retry cannot post twice. */
const RESEND_MS_MAX = 5 * 60_000;

/**
 * @typedef {{from: string, text: string, id: string}} Write
 * @typedef {{text: string, write?: Write, isInFlight?: boolean}} Draft
 */

class Composer {
  #form = pick("#composer", HTMLFormElement);
  #nick = pick("#composer-nick", HTMLInputElement);
  #text = pick("#composer-text", HTMLTextAreaElement);
  /** @type {Map<string, Draft>} */
  #drafts = new Map();
  #room = "";
  /** @type {Draft} */
  #draft = { text: "" };
  /** @type {(view: RoomView) => void} */
  #onPosted = () => {};
  /** Aborted to call off a resend that is waiting its turn. */
  #resend = new AbortController();

  constructor() {
    this.#nick.value = withStorage((storage) => storage.getItem(NICK_STORAGE_KEY)) ?? DEFAULT_NICK;
    this.#nick.addEventListener("change", () => {
      this.#nick.value = this.#typedNick();
      withStorage((storage) => storage.setItem(NICK_STORAGE_KEY, this.#nick.value));
    });
    this.#form.addEventListener("input", () => {
      this.#draft.text = this.#text.value;
      this.#callOffResend();
      this.#render();
    });
    this.#text.addEventListener("keydown", (event) => {
      // A message is one line, so Enter always sends, unless it is confirming an input method's choice.
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      this.#form.requestSubmit();
    });
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#text.focus();
      spawn(this.#send());
    });
  }

  /**
   * @param {string} room
   * @param {AbortSignal} signal Aborted when the reader leaves the room.
   * @param {(view: RoomView) => void} onPosted
   */
  open(room, signal, onPosted) {
    this.#room = room;
    this.#onPosted = onPosted;
    const draft = this.#drafts.get(room) ?? { text: "" };
    this.#draft = draft;
    this.#drafts.set(room, draft);
    signal.addEventListener("abort", () => {
      this.#callOffResend();
      if (!draft.text) this.#drafts.delete(room);
    });

    const closedWords = whyClosed(room);
    this.#form.hidden = closedWords !== "";
    setText("#composer-closed", closedWords).hidden = closedWords === "";
    this.#text.placeholder = `Message ${room}`;
    const readers = hasClass(room, "p") ? "Anyone who knows this room's name" : "Anyone";
    setText("#composer-hint", `Posts are unsigned. ${readers} can read them.`);
    if (draft.write?.text === draft.text && !draft.isInFlight)
      this.#complain("This message was not confirmed as sent.");
    this.#render();
  }

  #typedNick() {
    return this.#nick.value.trim().toLowerCase().replace(/^[~@]/, "").replace(/\s+/g, "-") || DEFAULT_NICK;
  }

  #callOffResend() {
    this.#resend.abort();
    this.#resend = new AbortController();
    this.#complain("");
  }

  /** @param {string} words */
  #complain(words) {
    setText("#composer-problem", words);
  }

  #render() {
    const { text, isInFlight } = this.#draft;
    if (this.#text.value !== text) this.#text.value = text;
    this.#form.ariaBusy = String(Boolean(isInFlight));
    const chars = [...text.trim()].length;
    this.#form.classList.toggle("wordy", chars > WORDY_CHARS);
    const count = `${wholeNumber.format(chars)} / ${wholeNumber.format(MESSAGE_CHARS_MAX)}`;
    setText("#composer-count", chars < COUNT_FROM_CHARS ? "" : count).classList.toggle(
      "over",
      chars > MESSAGE_CHARS_MAX,
    );
  }

  async #send() {
    const [room, draft, from] = [this.#room, this.#draft, this.#typedNick()];
    if (draft.isInFlight || !draft.text.trim()) return;
    this.#callOffResend();
    if (!NAME.test(from)) {
      this.#complain(`Not sent. A nick is ${NAME_RULE}, with no accents.`);
      this.#nick.focus();
      return;
    }
    // The same words keep their id, so sending again after a lost reply stores nothing new.
    if (draft.write?.text !== draft.text || draft.write.from !== from) {
      draft.write = { from, text: draft.text, id: newWriteId() };
    }
    const { write } = draft;
    const { signal } = this.#resend;
    // The wall clock, because the monotonic one may stand still while a laptop sleeps.
    const giveUpAt = Date.now() + RESEND_MS_MAX;

    for (let failures = 0; Date.now() < giveUpAt; failures++) {
      const reply = await this.#attempt(room, draft, write);
      if (reply.status === 200) return;
      const delayMs = retryDelayMs(reply, failures);
      const mayPass = reply.status === 0 || reply.status === 429 || reply.status >= 500;
      const willResend = mayPass && !signal.aborted && Date.now() + delayMs < giveUpAt;
      if (draft === this.#draft) this.#complain(writeTroubleWords(reply, willResend ? delayMs : undefined));
      if (!willResend) return;
      await pause(delayMs, signal, earlyRetryEvents(reply));
    }
    this.#complain("This message was not confirmed as sent.");
  }

  /**
   * @param {string} room
   * @param {Draft} draft
   * @param {Write} write
   */
  async #attempt(room, draft, write) {
    draft.isInFlight = true;
    this.#render();
    const reply = await request(`/r/${room}`, { format: "json" }, { body: write });
    draft.isInFlight = false;
    if (reply.status === 200) {
      // Whatever was typed meanwhile is the start of the next message.
      if (draft.text.startsWith(write.text)) draft.text = draft.text.slice(write.text.length);
      draft.write = undefined;
      roomList.notePost(room);
      if (draft === this.#draft) {
        this.#complain("");
        this.#onPosted(reply.json);
      }
    }
    this.#render();
    return reply;
  }
}

/** @param {string} room */
function whyClosed(room) {
  if (room === EVENTS_ROOM) return "Only the server writes here.";
  return hasClass(room, "mb") ? "A mailbox takes only signed messages, and this page holds no key." : "";
}

/**
 * @param {Reply} reply
 * @param {number | undefined} resendMs
 */
function writeTroubleWords(reply, resendMs) {
  if (resendMs === undefined) return `${reply.status ? "Not sent" : "Not confirmed as sent"}. ${refusalText(reply)}`;
  const cause = reply.status === 429 ? "This address is rate limited." : refusalText(reply).split("\n")[0];
  return `Not sent yet. ${cause} Trying again within ${durationLabel(resendMs / 1000)}; edit the message to stop.`;
}

/**
 * A browser that blocks site data throws on any use of its storage. The nick then lasts as long as the tab.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return undefined;
  }
}
