// Claiming a room, and choosing the keys that may post in it.

/** What `room-allow` holds when it lists no key, since no note can be empty. */
const NO_KEYS = "none";

class OwnerControls {
  #dialog = pick("#keys-dialog", HTMLDialogElement);
  #newKey = pick("#keys-new", HTMLInputElement);
  #room = "";
  /** @type {Access} */
  #access = { allowed: [] };
  /** @type {Map<string, HTMLElement>} By DID. */
  #rows = new Map();
  #isEmpty = false;
  #isWriting = false;

  constructor() {
    part("#claim-room").addEventListener("click", () => spawn(this.#claim()));
    part("#room-keys").addEventListener("click", () => {
      setText("#keys-problem", "");
      this.#dialog.showModal();
    });
    part("#keys-done").addEventListener("click", () => this.#dialog.close());
    onSubmit("#keys-form", () => spawn(this.#allow()));
    window.addEventListener("identity", () => this.#render());
  }

  /** Whether the room is one that a first message would keep from ever having an owner. */
  get isClaimable() {
    const isUnowned = hasClass(this.#room, "d") && !this.#access.isUnknown && !this.#access.owner;
    return isUnowned && this.#isEmpty && rights.writesRoom(this.#room);
  }

  /**
   * @param {string} room
   * @param {Access} access
   */
  show(room, access) {
    if (access.isUnknown || room !== this.#room) {
      this.#isEmpty = false;
      setText("#claim-problem", "");
    }
    this.#room = room;
    this.#access = access;
    this.#render();
  }

  /** @param {number} seq The open room's newest. */
  noteHead(seq) {
    if (this.#isEmpty === (seq === 0)) return;
    this.#isEmpty = seq === 0;
    this.#render();
  }

  async #claim() {
    await this.#write("room-owners", identity.signer?.did ?? "", 0, "#claim-problem");
  }

  async #allow() {
    const did = this.#newKey.value.trim();
    if (!DID.test(did)) {
      setText("#keys-problem", "That is not a public key. One starts with did:key:z6Mk, and has 56 characters.");
    } else if (await this.#writeAllowed([...new Set([...this.#access.allowed, did])])) {
      if (this.#newKey.value.trim() === did) this.#newKey.value = "";
    }
  }

  /** @param {string[]} dids */
  #writeAllowed(dids) {
    return this.#write("room-allow", dids.join(" ") || NO_KEYS, this.#access.allowedRev ?? 0, "#keys-problem");
  }

  /**
   * @param {string} ns
   * @param {string} value
   * @param {number} rev The version that is on show.
   * @param {string} problemSelector
   * @returns {Promise<boolean>} Whether it was stored.
   */
  async #write(ns, value, rev, problemSelector) {
    const { signer } = identity;
    const room = this.#room;
    if (this.#isWriting) setText(problemSelector, "The last change is still on its way. Try again in a moment.");
    if (!signer || this.#isWriting) return false;
    const attempt = async (/** @type {bigint} */ nonce) => {
      const sig = await sign(signer, `${ns}|${room}|${nonce}|${value}`);
      const body = { value, did: signer.did, nonce: String(nonce), sig };
      return request(`/kv/${ns}/${room}`, { if_rev: rev, format: "json" }, { body });
    };
    setText(problemSelector, "");
    this.#isWriting = true;
    let reply = await attempt(nextNonce());
    // An agent with the same key may count in larger numbers.
    if (reply.problem?.last_nonce) reply = await attempt(BigInt(reply.problem.last_nonce) + 1n);
    this.#isWriting = false;
    if (reply.status === 200 || reply.problem?.value === value) return true;
    if (room === this.#room) setText(problemSelector, failureWords(reply, "Not changed"));
    return false;
  }

  #render() {
    const { signer } = identity;
    const hadFocus = part("#claim").contains(document.activeElement);
    part("#claim").hidden = !this.isClaimable;
    part("#claim-room").hidden = !signer;
    part("#claim-sign-in").hidden = Boolean(signer);
    if (hadFocus && isFocusLost()) focusFirst("#composer-text", "#log");

    const isOwner = signer !== undefined && signer.did === this.#access.owner && rights.writesRoom(this.#room);
    part("#room-keys").hidden = !isOwner;
    if (!isOwner) this.#dialog.close();
    const listHadFocus = part("#keys-list").contains(document.activeElement);
    this.#rows = new Map(this.#access.allowed.map((did) => [did, this.#rows.get(did) ?? this.#newRow(did)]));
    showRows(part("#keys-list"), [...this.#rows.values()]);
    if (listHadFocus && isFocusLost()) this.#newKey.focus();
  }

  /** @param {string} did */
  #newRow(did) {
    const row = newRow("#allowed-row");
    setText("code", did, row);
    const remove = part("button", row);
    remove.ariaLabel = `Remove ${authorLabel(did)}`;
    remove.addEventListener("click", () => {
      const others = this.#access.allowed.filter((other) => other !== did);
      spawn(this.#writeAllowed(others));
    });
    return row;
  }
}
