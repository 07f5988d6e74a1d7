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
const CLAIM_QUESTION = "Once this room has a message, nobody can ever claim it. Claim it first if you want to own it.";

/** Sends the event `nick` when the reader takes another, and `access` when the box opens or closes. */
class Composer {
  #form = pick("#composer", HTMLFormElement);
  #nick = pick("#composer-nick", HTMLInputElement);
  #text = pick("#composer-text", HTMLTextAreaElement);
  #signs = pick("#composer-signs", HTMLInputElement);
  #ownerControls = new OwnerControls();
  #room = "";
  /** @type {Draft | undefined} */
  #draft;
  /** @type {Access} */
  #access = { allowed: [] };
  #isHeadKnown = false;
  /** Whether the page has put the focus on a draft, which the Enter that led here must not go on to send. */
  #isDraftUntouched = false;
  #onSend = () => {};
  /** The nick that mentions of the reader go by. */
  nick = DEFAULT_NICK;
  isClosed = false;

  constructor() {
    this.#adoptNick();
    this.#nick.addEventListener("change", () => {
      const nick = this.#typedNick();
      if (!NAME.test(nick)) return;
      browserStore.keep(NICK_STORAGE_KEY, nick);
      this.#adoptNick();
    });
    this.#nick.addEventListener("keydown", (event) => {
      if (!isEnter(event)) return;
      event.preventDefault();
      this.#text.focus();
    });
    this.#signs.addEventListener("change", () => {
      browserStore.keep(UNSIGNED_STORAGE_KEY, this.#signs.checked ? "" : "1");
      this.#render();
    });
    this.#nick.addEventListener("input", () => this.#complain(""));
    this.#text.addEventListener("input", () => {
      this.#isDraftUntouched = false;
      this.#onEdit();
    });
    this.#text.addEventListener("pointerdown", () => (this.#isDraftUntouched = false));
    this.#text.addEventListener("keydown", (event) => this.#onKey(event));
    // Enter on a checkbox would submit its form.
    this.#signs.addEventListener("keydown", (event) => isEnter(event) && event.preventDefault());
    onSubmit("#composer", () => spawn(this.#send()));
    window.addEventListener("rights", () => this.#adoptNick());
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
    this.#isHeadKnown = false;
    this.#draft = new Draft(DRAFT_STORAGE_PREFIX + room);
    this.#text.value = this.#draft.text;
    this.#text.placeholder = `Message ${room}`;
    this.#complain("");
    const onAccess = (/** @type {Access} */ access) => {
      this.#access = access;
      this.#ownerControls.show(room, access);
      roomList.showAccess(access);
      this.#render();
    };
    spawn(watchAccess(room, signal, onAccess));
  }

  /** @param {number} seq The open room's newest. */
  noteHead(seq) {
    this.#ownerControls.noteHead(seq);
    if (this.#isHeadKnown) return;
    this.#isHeadKnown = true;
    this.#render();
  }

  /** @param {string} from */
  isOwn(from) {
    return from === this.nick || from === identity.signer?.did;
  }

  /** @returns {boolean} False if the box is not on show. */
  takeFocus() {
    if (!this.#text.checkVisibility()) return false;
    this.#text.focus();
    this.#isDraftUntouched = this.#text.value.trim() !== "";
    return true;
  }

  /** @param {string} text From the outbox. It goes before whatever has been typed since. */
  takeBack(text) {
    this.#text.value = `${text} ${this.#text.value}`.trimEnd();
    this.#onEdit();
    this.#render();
    this.takeFocus();
  }

  /** The key that will sign, if any. */
  get #signer() {
    const signs = needsKey(this.#room, this.#access) || !browserStore.recall(UNSIGNED_STORAGE_KEY);
    return signs ? identity.signer : undefined;
  }

  /** In a room that can be owned, what a post would do is not known until the room and its notes have been read. */
  get #isChecking() {
    return hasClass(this.#room, "d") && (Boolean(this.#access.isUnknown) || !this.#isHeadKnown);
  }

  /** What the box holds, as it will be stored. */
  get #storedText() {
    return withoutTokens(sweep(this.#text.value));
  }

  /** Under a token, the nick is the token's name until the reader chooses another. */
  #adoptNick() {
    const nick = browserStore.recall(NICK_STORAGE_KEY) || (rights.nick ?? DEFAULT_NICK);
    this.#nick.value = nick;
    if (nick === this.nick || !NAME.test(nick)) return;
    this.nick = nick;
    window.dispatchEvent(new Event("nick"));
  }

  #typedNick() {
    return tidyNick(this.#nick.value) || (rights.nick ?? DEFAULT_NICK);
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (!isEnter(event) || event.shiftKey) {
      this.#isDraftUntouched = false;
      return;
    }
    event.preventDefault();
    if (this.#isDraftUntouched) this.#complain("This is an earlier draft. Change it first, or use the Send button.");
    else spawn(this.#send());
  }

  #onEdit() {
    this.#draft?.keep(this.#text.value);
    this.#complain("");
    this.#renderText();
  }

  /** @param {string} words */
  #complain(words) {
    setText("#composer-problem", words);
  }

  #render() {
    const closure = whyClosed(this.#room, this.#access);
    const hadFocus = this.#form.contains(document.activeElement);
    // What has been written stays on show, so that it can be copied or sent later.
    this.#form.hidden = closure !== undefined && this.#text.value === "";
    pick("#composer-send", HTMLButtonElement).disabled = closure !== undefined || this.#isChecking;
    part("#composer-closed").hidden = !closure;
    setText("#closed-words", closure?.words ?? "");
    part("#closed-sign-in").hidden = !closure?.keyHelps;
    if (hadFocus && isFocusLost()) focusFirst("#log");
    this.isClosed = closure !== undefined;
    window.dispatchEvent(new Event("access"));

    const signer = this.#signer;
    part(".nick").hidden = Boolean(signer);
    setText("#composer-key", signer ? authorLabel(signer.did) : "").hidden = !signer;
    this.#signs.checked = Boolean(signer);
    part("#composer-signing").hidden = !identity.signer || needsKey(this.#room, this.#access);
    const anyone = NEEDS_TOKEN ? "Anyone with access" : "Anyone";
    const readers = hasClass(this.#room, "p") ? `${anyone} who knows this room's name` : anyone;
    const hint = `Posts are ${signer ? "signed" : "unsigned"}. ${readers} can read them.`;
    setText("#composer-hint", this.#isChecking ? "Checking who may post here…" : hint);
    this.#renderText();
  }

  #renderText() {
    const typed = this.#text.value.trim();
    const text = this.#storedText;
    const chars = [...text].length;
    const isOver = chars > MESSAGE_CHARS_MAX;
    this.#form.classList.toggle("wordy", chars > WORDY_CHARS);
    const count = `${wholeNumber.format(chars)} / ${wholeNumber.format(MESSAGE_CHARS_MAX)}`;
    setText("#composer-count", chars < COUNT_FROM_CHARS ? "" : count).classList.toggle("over", isOver);
    const isChanged = text !== typed && !isOver;
    part("#composer-preview").hidden = !isChanged;
    const change = withoutTokens(typed) === typed ? "Line breaks and invisible characters become spaces." : TOKEN_WORDS;
    setText("#composer-change", `${change} This will be stored:`);
    setText("#composer-stored", isChanged ? text : "");
  }

  async #send() {
    const text = this.#storedText;
    const from = this.#signer?.did ?? this.#typedNick();
    const excess = [...text].length - MESSAGE_CHARS_MAX;
    this.#text.focus();
    if (!text) return;
    if (this.isClosed) {
      this.#complain("Not sent: you cannot post here. Your text is kept.");
    } else if (this.#isChecking) {
      this.#complain("Not sent yet: the page is still checking who may post here. Try again in a moment.");
    } else if (excess > 0) {
      this.#complain(`This is ${counted(excess, "character")} too long for one message. Shorten it, or use a note.`);
    } else if (!isAuthor(from)) {
      this.#complain(`A nick is ${NAME_RULE}.`);
      this.#nick.focus();
    } else if (outbox.messages.length >= OUTBOX_MESSAGES_MAX) {
      this.#complain(`The outbox is full, with ${OUTBOX_MESSAGES_MAX} messages. Wait for them to go, or discard some.`);
    } else if (!this.#givesUpClaim || (await confirmed(CLAIM_QUESTION, "Post without claiming"))) {
      outbox.add({ id: randomId(), room: this.#room, from, text });
      this.#text.value = "";
      this.#onEdit();
      this.#onSend();
    }
  }

  get #givesUpClaim() {
    return identity.signer !== undefined && this.#ownerControls.isClaimable;
  }
}

/**
 * Not when it confirms an input method's choice.
 * @param {KeyboardEvent} event
 */
function isEnter(event) {
  return event.key === "Enter" && !event.isComposing && event.keyCode !== COMPOSITION_KEY_CODE;
}
