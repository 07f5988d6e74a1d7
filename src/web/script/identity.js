// The reader's Ed25519 key: where its seed comes from, and signing with it. Neither is ever sent anywhere.

// Other pages for this protocol use the same names and salt, so a person keeps their key when one replaces another.
const SEED_STORAGE_KEY = "technocore.seed";
const NONCE_STORAGE_KEY = "technocore.nonce";
const PASSKEY_SALT = "technocore.chat/did:key/v1";

const SEED_BYTES = 32;
/** What RFC 8410 puts before a seed to make a PKCS #8 key, the only form in which WebCrypto takes a bare seed. */
const PKCS8_PREFIX_HEX = "302e020100300506032b657004220420";
/** The multicodec prefix of an Ed25519 public key. */
const DID_CODEC_HEX = "ed01";
const BASE58_DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz";
/** COSE's numbers for EdDSA, ES256 and RS256. The passkey's own signatures are not used, so any will do. */
const PASSKEY_ALGORITHMS = [-8, -7, -257];

/** @typedef {{did: string, key: CryptoKey, source: "seed" | "passkey"}} Signer */

/** @param {Uint8Array} bytes */
function toHex(bytes) {
  return [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {string} hex */
function fromHex(hex) {
  return Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));
}

/** @param {Uint8Array} bytes */
function toBase64Url(bytes) {
  const base64 = btoa(String.fromCharCode(...bytes));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {string} text */
function fromBase64Url(text) {
  const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
  return Uint8Array.from(binary, (char) => char.charCodeAt(0));
}

/** @param {Uint8Array} publicKey */
function didOf(publicKey) {
  let digits = "";
  for (let rest = BigInt(`0x${DID_CODEC_HEX}${toHex(publicKey)}`); rest > 0n; rest /= 58n) {
    digits = BASE58_DIGITS.charAt(Number(rest % 58n)) + digits;
  }
  return `${DID_PREFIX}z${digits}`;
}

/**
 * @param {string} typed
 * @returns {string | undefined} 64 hex digits, if that is what was typed, however it was spaced or quoted.
 */
function parseSeed(typed) {
  const seed = typed
    .toLowerCase()
    .replace(/[\s"']/g, "")
    .replace(/^0x/, "");
  return /^[0-9a-f]{64}$/.test(seed) ? seed : undefined;
}

/** @param {number} count */
function randomBytes(count) {
  return crypto.getRandomValues(new Uint8Array(count));
}

/**
 * @param {string} seed In hex.
 * @param {Signer["source"]} source
 * @returns {Promise<Signer>}
 */
async function signerOf(seed, source) {
  const pkcs8 = fromHex(PKCS8_PREFIX_HEX + seed);
  // WebCrypto gives the public half only as part of an export. The key that is kept cannot be exported.
  const exportable = await crypto.subtle.importKey("pkcs8", pkcs8, "Ed25519", true, ["sign"]);
  const { x: publicKey = "" } = await crypto.subtle.exportKey("jwk", exportable);
  const key = await crypto.subtle.importKey("pkcs8", pkcs8, "Ed25519", false, ["sign"]);
  return { did: didOf(fromBase64Url(publicKey)), key, source };
}

function passkeyExtensions() {
  return { prf: { eval: { first: new TextEncoder().encode(PASSKEY_SALT) } } };
}

/** @param {Credential | null} credential */
function passkeyOutput(credential) {
  return credential instanceof PublicKeyCredential ? credential.getClientExtensionResults().prf : undefined;
}

/**
 * @param {Credential | null} credential
 * @returns {string | undefined} Nothing if the authenticator lacks WebAuthn's PRF extension.
 */
function passkeySeed(credential) {
  const output = passkeyOutput(credential)?.results?.first;
  if (!output) return undefined;
  // The standard says ArrayBuffer, but password managers give a view of one, or a plain array of numbers.
  const bytes = ArrayBuffer.isView(output)
    ? new Uint8Array(output.buffer, output.byteOffset, output.byteLength)
    : new Uint8Array(output);
  return bytes.length === SEED_BYTES ? toHex(bytes) : undefined;
}

/** @param {PublicKeyCredentialDescriptor[]} [allowCredentials] With none, the browser offers all for this host. */
async function seedOfPasskey(allowCredentials = []) {
  // No server checks the assertion, so the challenge only has to be there.
  const challenge = randomBytes(SEED_BYTES);
  const credential = await navigator.credentials.get({
    publicKey: { challenge, allowCredentials, userVerification: "required", extensions: passkeyExtensions() },
  });
  return passkeySeed(credential);
}

async function seedOfNewPasskey() {
  const name = `technocore-chat, ${fullTime.format(new Date())}`;
  const credential = await navigator.credentials.create({
    publicKey: {
      challenge: randomBytes(SEED_BYTES),
      rp: { name: "technocore-chat" },
      // A passkey with the same user id would replace an earlier one, and destroy the key that came from it.
      user: { id: randomBytes(SEED_BYTES), name, displayName: name },
      pubKeyCredParams: PASSKEY_ALGORITHMS.map((alg) => ({ type: "public-key", alg })),
      authenticatorSelection: { residentKey: "required", userVerification: "required" },
      extensions: passkeyExtensions(),
    },
  });
  if (!(credential instanceof PublicKeyCredential) || !passkeyOutput(credential)?.enabled) return undefined;
  // Many authenticators give the output only when the passkey is used, and not when it is made.
  return passkeySeed(credential) ?? seedOfPasskey([{ type: "public-key", id: credential.rawId }]);
}

/** Sends the event `identity` whenever the signer changes. */
class Identity {
  /** @type {Signer | undefined} */
  signer;
  /** Settles once a stored seed has been taken up. */
  ready = this.#restore();

  constructor() {
    window.addEventListener("storage", ({ key }) => {
      if (key === SEED_STORAGE_KEY || key === null) spawn(this.#restore());
    });
  }

  get seed() {
    return parseSeed(browserStore.recall(SEED_STORAGE_KEY));
  }

  /**
   * @param {string} seed
   * @param {Signer["source"]} source A passkey's seed is never stored.
   */
  async signIn(seed, source) {
    const signer = await signerOf(seed, source);
    if (source === "seed") browserStore.keep(SEED_STORAGE_KEY, seed);
    this.#become(signer);
  }

  signOut() {
    if (this.signer?.source === "seed") browserStore.keep(SEED_STORAGE_KEY, "");
    this.#become(undefined);
  }

  async #restore() {
    const { seed } = this;
    if (this.signer?.source === "passkey") return;
    // A browser that cannot sign leaves the reader signed out. Trying to sign in then says why.
    this.#become(await (seed ? signerOf(seed, "seed").catch(() => undefined) : undefined));
  }

  /** @param {Signer | undefined} signer */
  #become(signer) {
    this.signer = signer;
    window.dispatchEvent(new Event("identity"));
  }
}

/**
 * @param {Signer} signer
 * @param {string} text
 */
async function sign({ key }, text) {
  const signature = await crypto.subtle.sign("Ed25519", key, new TextEncoder().encode(text));
  return toBase64Url(new Uint8Array(signature));
}

/** The time in milliseconds, or one more than the last nonce if the clock has not passed that. */
function nextNonce() {
  const stored = browserStore.recall(NONCE_STORAGE_KEY);
  const last = /^\d{1,19}$/.test(stored) ? BigInt(stored) : 0n;
  const now = BigInt(Date.now());
  const nonce = now > last ? now : last + 1n;
  browserStore.keep(NONCE_STORAGE_KEY, String(nonce));
  return nonce;
}
