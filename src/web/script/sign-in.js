// The view for signing in and out, and for keeping the key.

/** By the name of the exception that WebCrypto or WebAuthn throws. */
const SIGN_IN_FAILURES = new Map([
  ["NotAllowedError", "No passkey was used. The request was cancelled, or this device has none for this site."],
  ["SecurityError", "Passkeys need a host name, and this page was opened by a numeric address."],
  ["NotSupportedError", "This browser cannot make that kind of key. A newer version may."],
]);

class SignInView {
  #pasted = pick("#seed-input", HTMLInputElement);
  #isSeedShown = false;

  constructor() {
    const onClick = (/** @type {string} */ selector, /** @type {() => Promise<void>} */ act) =>
      part(selector).addEventListener("click", () => spawn(act()));
    onClick("#key-generate", () => this.#signIn("seed", async () => toHex(randomBytes(SEED_BYTES))));
    onClick("#passkey-create", () => this.#signIn("passkey", seedOfNewPasskey));
    onClick("#passkey-use", () => this.#signIn("passkey", seedOfPasskey));
    onClick("#key-copy", () => copyText(identity.signer?.did ?? "", "Public key copied"));
    onClick("#seed-copy", () => copyText(identity.seed ?? "", "Seed copied"));
    part("#seed-save").addEventListener("click", () => saveSeedFile(identity.seed ?? ""));
    onClick("#sign-out", () => this.#signOut());
    part("#seed-show").addEventListener("click", () => this.#showSeed(!this.#isSeedShown));
    part("#key-notes").addEventListener("click", () => navigate(`#kv/${identity.signer?.did}`));
    onSubmit("#seed-form", () => this.#usePastedSeed());
    this.#pasted.addEventListener("input", () => this.#complain(""));
    for (const event of ["identity", "rights", "hashchange"]) window.addEventListener(event, () => this.#render());
    this.#render();
  }

  #usePastedSeed() {
    const seed = parseSeed(this.#pasted.value);
    if (seed) spawn(this.#signIn("seed", async () => seed));
    else if (this.#pasted.value.includes(DID_PREFIX)) this.#complain("That is a public key. Paste its secret seed.");
    else this.#complain("That is not a seed. A seed is 64 characters, each of them 0 to 9 or a to f.");
  }

  /**
   * @param {Signer["source"]} source
   * @param {() => Promise<string | undefined>} getSeed
   */
  async #signIn(source, getSeed) {
    this.#complain("");
    try {
      const seed = await getSeed();
      if (!seed) return this.#complain("This passkey cannot derive a key. Use another one, or generate a key.");
      if (source === "seed" && !(await this.#mayStore(seed))) return;
      await identity.signIn(seed, source);
      part("#key-lead").focus();
    } catch (error) {
      const words = error instanceof Error ? SIGN_IN_FAILURES.get(error.name) : undefined;
      this.#complain(words ?? "This browser could not sign you in that way. Try another.");
    }
  }

  /**
   * The browser keeps one seed, and another tab may have stored one while this tab was signed out.
   * @param {string} seed
   */
  async #mayStore(seed) {
    const stored = identity.seed;
    if (!stored || stored === seed) return true;
    const { did } = await signerOf(stored, "seed");
    const question = `This browser already keeps the seed of ${authorLabel(did)}. Without a copy of it, replacing it loses that key for good.`;
    return confirmed(question, "Replace the seed");
  }

  async #signOut() {
    const question = "Signing out removes the seed from this browser. Without a copy of it, the key is gone for good.";
    if (identity.signer?.source === "seed" && !(await confirmed(question, "Remove the seed"))) return;
    identity.signOut();
    part("#key-lead").focus();
  }

  /** @param {string} words */
  #complain(words) {
    const problem = setText("#key-problem", words);
    if (words) problem.scrollIntoView({ block: "nearest" });
  }

  /** @param {boolean} isShown */
  #showSeed(isShown) {
    this.#isSeedShown = isShown;
    const action = isShown ? "Hide" : "Show";
    setText("#seed-show", action).ariaLabel = `${action} the seed`;
    setText("#seed-text", (isShown && identity.seed) || "Hidden");
  }

  #render() {
    const { signer } = identity;
    setText("#key-link", signer ? "Your key" : "Sign in");
    setText("#key-title", signer ? "Your key" : "Sign in");
    setText("#key-lead", signer ? `Signed in as ${authorLabel(signer.did)}` : "Sign your messages with a key");
    setText("#key-did", signer?.did ?? "");
    part("#key-insecure").hidden = isSecureContext;
    part("#key-choices").hidden = !isSecureContext || Boolean(signer);
    part("#key-details").hidden = !signer;
    part("#key-notes").hidden = !signer || !rights.writesNotes(signer.did);
    part("#seed-keeping").hidden = signer?.source !== "seed";
    part("#seed-unstored").hidden = browserStore.survivesReload(SEED_STORAGE_KEY);
    part("#passkey-keeping").hidden = signer?.source !== "passkey";
    this.#pasted.value = "";
    this.#showSeed(false);
    this.#complain("");
  }
}

/**
 * A page cannot keep a browser from clearing its storage, but a file is out of the browser's reach.
 * @param {string} seed
 */
function saveSeedFile(seed) {
  const link = document.createElement("a");
  link.setAttribute("href", `data:text/plain,${seed}%0A`);
  link.download = "technocore-seed.txt";
  link.click();
}
