// The box for posting. Enter moves its text into the outbox, and until then the text is kept as the room's draft.

const MESSAGE_CHARS_MAX = 4096;
const COUNT_FROM_CHARS = 3500;
/** On a phone, a longer text gets a line to itself. */
const WORDY_CHARS = 20;
const DEFAULT_NICK = "human";
const NICK_STORAGE_KEY = "technocore-chat.nick";
const UNSIGNED_STORAGE_KEY = "technocore-chat.unsigned";
const DRAFT_STORAGE_PREFIX = "technocore-chat.draft.";
/** Safari ends a composition before it reports the Enter that confirmed it, and marks that key with this code. */
const COMPOSITION_KEY_CODE = 229;

class Composer {
  #form = pick("#composer", HTMLFormElement);
  #nick = pick("#composer-nick", HTMLInputElement);
  #text = pick("#composer-text", HTMLTextAreaElement);
  #signs = pick("#composer-signs", HTMLInputElement);
  #room = "";
  #defaultNick = DEFAULT_NICK;
  /** @type {Access} */
  #access = { needsKey: false };
  #onSend = () => {};

  constructor() {
    this.#nick.value = recall(NICK_STORAGE_KEY) || DEFAULT_NICK;
    this.#nick.addEventListener("change", () => {
      this.#nick.value = this.#typedNick();
      keep(NICK_STORAGE_KEY, this.#nick.value);
    });
    this.#nick.addEventListener("keydown", (event) => {
      if (!isEnter(event)) return;
      event.preventDefault();
      this.#text.focus();
    });
    this.#signs.addEventListener("change", () => {
      keep(UNSIGNED_STORAGE_KEY, this.#signs.checked ? "" : "1");
      this.#render();
    });
    this.#nick.addEventListener("input", () => this.#complain(""));
    this.#text.addEventListener("input", () => this.#onEdit());
    this.#text.addEventListener("keydown", (event) => {
      if (!isEnter(event) || event.shiftKey) return;
      event.preventDefault();
      this.#send();
    });
    // Enter on a checkbox would submit its form.
    this.#signs.addEventListener("keydown", (event) => isEnter(event) && event.preventDefault());
    onSubmit("#composer", () => this.#send());
    window.addEventListener("identity", () => this.#render());
  }

  /**
   * @param {string} room
   * @param {AbortSignal} signal Aborted when the reader leaves the room.
   * @param {() => void} onSend
   */
  open(room, signal, onSend) {
    this.#room = room;
    this.#onSend = onSend;
    this.#text.value = recall(DRAFT_STORAGE_PREFIX + room);
    this.#text.placeholder = `Message ${room}`;
    this.#complain("");
    const onAccess = (/** @type {Access} */ access) => {
      this.#access = access;
      this.#render();
    };
    spawn(watchAccess(room, signal, onAccess));
  }

  /** Under a token, the nick is the token's name until the reader chooses another. */
  async adoptTokenName() {
    const { json } = await request("/whoami", { format: "json" });
    if (!json?.nick) return;
    if (!recall(NICK_STORAGE_KEY) && this.#nick.value === DEFAULT_NICK) this.#nick.value = json.nick;
    this.#defaultNick = json.nick;
  }

  /** @param {string} text From the outbox. It goes before whatever has been typed since. */
  takeBack(text) {
    this.#text.value = `${text} ${this.#text.value}`.trimEnd();
    this.#onEdit();
    this.#text.focus();
  }

  /** The key that will sign, if any. */
  get #signer() {
    return this.#access.needsKey || !recall(UNSIGNED_STORAGE_KEY) ? identity.signer : undefined;
  }

  #typedNick() {
    return tidyNick(this.#nick.value) || this.#defaultNick;
  }

  #onEdit() {
    keep(DRAFT_STORAGE_PREFIX + this.#room, this.#text.value);
    this.#complain("");
    this.#renderText();
  }

  /** @param {string} words */
  #complain(words) {
    setText("#composer-problem", words);
  }

  #render() {
    const closedWords = whyClosed(this.#access, identity.signer);
    this.#form.hidden = closedWords !== "";
    part("#composer-closed").hidden = closedWords === "";
    setText("#closed-words", closedWords);
    part("#closed-sign-in").hidden = Boolean(identity.signer || this.#access.closedWords);

    const signer = this.#signer;
    part(".nick").hidden = Boolean(signer);
    setText("#composer-key", signer ? authorLabel(signer.did) : "").hidden = !signer;
    this.#signs.checked = Boolean(signer);
    part("#composer-signing").hidden = !identity.signer || this.#access.needsKey;
    const readers = hasClass(this.#room, "p") ? "Anyone who knows this room's name" : "Anyone";
    setText("#composer-hint", `Posts are ${signer ? "signed" : "unsigned"}. ${readers} can read them.`);
    this.#renderText();
  }

  #renderText() {
    const typed = this.#text.value.trim();
    const text = sweep(typed);
    const chars = [...text].length;
    const isOver = chars > MESSAGE_CHARS_MAX;
    this.#form.classList.toggle("wordy", chars > WORDY_CHARS);
    const count = `${wholeNumber.format(chars)} / ${wholeNumber.format(MESSAGE_CHARS_MAX)}`;
    setText("#composer-count", chars < COUNT_FROM_CHARS ? "" : count).classList.toggle("over", isOver);
    const isChanged = text !== typed && !isOver;
    part("#composer-preview").hidden = !isChanged;
    setText("#composer-stored", isChanged ? text : "");
  }

  #send() {
    const text = sweep(this.#text.value);
    const from = this.#signer?.did ?? this.#typedNick();
    const excess = [...text].length - MESSAGE_CHARS_MAX;
    this.#text.focus();
    if (!text) return;
    if (excess > 0) {
      this.#complain(`This is ${counted(excess, "character")} too long for one message. Shorten it, or use a note.`);
    } else if (!isAuthor(from)) {
      this.#complain(`A nick is ${NAME_RULE}, with no accents.`);
      this.#nick.focus();
    } else if (outbox.messages.length >= OUTBOX_MESSAGES_MAX) {
      this.#complain(`The outbox is full, with ${OUTBOX_MESSAGES_MAX} messages. Wait for them to go, or discard some.`);
    } else {
      outbox.add({ id: newWriteId(), room: this.#room, from, text });
      this.#text.value = "";
      this.#onEdit();
      this.#onSend();
    }
  }
}

/**
 * Not when it confirms an input method's choice.
 * @param {KeyboardEvent} event
 */
function isEnter(event) {
  return event.key === "Enter" && !event.isComposing && event.keyCode !== COMPOSITION_KEY_CODE;
}
