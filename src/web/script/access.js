// Who may post in a room, so that the page offers a box only where posting can work.

/** An owner may let the reader in while the room is open, so its notes are read again after this many polls. */
const POLLS_PER_ACCESS_CHECK = 16;

/**
 * @typedef {object} Access
 * @property {boolean} needsKey
 * @property {string[]} [writers] In an owned room, the only DIDs that may post.
 * @property {string} [closedWords] Why nobody may post.
 */

/**
 * Reports a room's rules at once, and again whenever they may have changed.
 * @param {string} room
 * @param {AbortSignal} signal
 * @param {(access: Access) => void} report
 */
async function watchAccess(room, signal, report) {
  const needsKey = hasClass(room, "mb");
  if (room === EVENTS_ROOM) return report({ needsKey, closedWords: "Only the server writes here." });
  if (!hasClass(room, "d")) return report({ needsKey });

  /** @type {(ns: string) => Promise<string | null>} */
  const valueIn = async (ns) => (await read(`/kv/${ns}/${room}`, { rev: 0 }, signal)).value;
  report({ needsKey, closedWords: "Checking who may post here…" });
  for (;;) {
    const owner = await valueIn("room-owners");
    const allowed = owner && (await valueIn("room-allow"));
    report(owner ? { needsKey: true, writers: [owner, ...(allowed?.split(/\s+/) ?? [])] } : { needsKey });
    await pauseForPolls(POLLS_PER_ACCESS_CHECK, signal);
  }
}

/**
 * @param {Access} access
 * @param {Signer | undefined} signer
 * @returns {string} Empty if the reader may post.
 */
function whyClosed({ needsKey, writers, closedWords }, signer) {
  if (closedWords) return closedWords;
  if (writers && !(signer && writers.includes(signer.did))) {
    const advice = signer ? "Send the owner your public key to be let in." : "";
    return `Only this room's owner, ${authorLabel(writers[0] ?? "")}, and the keys that it allows can post. ${advice}`;
  }
  return needsKey && !signer ? "This room is a mailbox, which takes only signed messages." : "";
}
