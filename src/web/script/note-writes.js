// Changing and deleting a note, always on the condition that nobody else has changed it first.

const OWNERSHIP_NAMESPACES = ["room-owners", "room-allow", "room-nonce"];
const TOPIC_NAMESPACE = "topic";

/**
 * @param {string} ns
 * @returns {string} Empty if the reader may change the notes there.
 */
function whyReadOnly(ns) {
  if (OWNERSHIP_NAMESPACES.includes(ns)) return "This note records who owns a room, and cannot be changed here.";
  if (DID.test(ns) && identity.signer?.did !== ns) return `Only the key ${authorLabel(ns)} can change this note.`;
  return "";
}

/**
 * What will be stored for a typed value. It is kept exactly if it has lines, or if the value that it replaces could only
 * have been stored exactly. A topic is always one line.
 * @param {string} ns
 * @param {string} typed
 * @param {string | null} original
 */
function noteValue(ns, typed, original) {
  const wasExact = original !== null && sweep(original) !== original;
  const keepsLines = ns !== TOPIC_NAMESPACE && (wasExact || /[\n\t]/.test(typed));
  // A text box turns every line ending into LF.
  const text = original?.includes("\r\n") ? typed.replaceAll("\n", "\r\n") : typed;
  return { value: keepsLines ? text : sweep(typed), keepsLines };
}

/**
 * The fields that sign a change in a key's own namespace. Other namespaces take none.
 * @param {string} ns
 * @param {(nonce: string) => string} covered
 */
async function noteSignature(ns, covered) {
  const { signer } = identity;
  if (signer?.did !== ns) return {};
  // Here the nonce must be near the server's clock, which one that counts on from other uses may not be.
  const nonce = String(Date.now());
  return { did: signer.did, nonce, sig: await sign(signer, covered(nonce)) };
}

/**
 * @param {string} ns
 * @param {Note} note The version to replace.
 * @param {{value: string, keepsLines: boolean}} content
 */
async function writeNote(ns, note, { value, keepsLines }) {
  const { key, rev } = note;
  // A write with no ttl would turn a lease into a note that never expires.
  const secondsLeft = leaseSecondsLeft(note);
  const ttl = secondsLeft === undefined ? undefined : Math.max(1, Math.ceil(secondsLeft));
  const signature = await noteSignature(ns, (nonce) => `!set|${key}|${nonce}|${rev}|${ttl ?? ""}|${value}`);
  const params = { if_rev: rev, ttl, lines: keepsLines ? 1 : undefined, format: "json" };
  return request(`/kv/${ns}/${key}`, params, { body: { value, ...signature } });
}

/**
 * @param {string} ns
 * @param {Note} note The version to delete.
 */
async function deleteNote(ns, { key, rev }) {
  const signature = await noteSignature(ns, (nonce) => `!delete|${key}|${nonce}|${rev}`);
  return request(`/kv/${ns}/${key}/delete`, { if_rev: rev }, { body: signature });
}
