// Who may post in a room, so that the page offers a box only where posting can work.

/**
 * @typedef {object} Access
 * @property {boolean} [isUnknown] The room can be owned, and its notes have not been read yet.
 * @property {string} [owner] A DID.
 * @property {string[]} allowed The other DIDs that the owner lets post.
 * @property {number} [allowedRev] The rev of the note that lists them.
 */

/**
 * Reports a room's ownership at once, and again whenever it changes.
 * @param {string} room
 * @param {AbortSignal} signal
 * @param {(access: Access) => void} report
 */
async function watchAccess(room, signal, report) {
  const isOwnable = hasClass(room, "d");
  report({ isUnknown: isOwnable, allowed: [] });
  if (!isOwnable) return;

  // Every change of ownership raises the room's counter, so one held poll hears of them all.
  await followNote("room-nonce", room, signal, async () => {
    const [owner, allow] = await Promise.all([
      readNote("room-owners", room, signal),
      readNote("room-allow", room, signal),
    ]);
    const allowed = allow.value?.split(/\s+/).filter((word) => DID.test(word)) ?? [];
    report({ owner: owner.value ?? undefined, allowed, allowedRev: allow.rev });
  });
}

/**
 * @param {string} room
 * @param {Access} access
 */
function needsKey(room, { owner }) {
  return hasClass(room, "mb") || owner !== undefined;
}

/**
 * @param {string} room
 * @param {Access} access
 * @returns {{words: string, keyHelps?: boolean} | undefined} Nothing if the reader may post.
 */
function whyClosed(room, { owner, allowed }) {
  const { signer } = identity;
  if (room === EVENTS_ROOM) return { words: "Only the server writes here." };
  if (!rights.writesRoom(room)) return { words: "Your token can read this room, but not post in it." };
  if (owner && !(signer && [owner, ...allowed].includes(signer.did))) {
    const advice = signer ? "Send the owner your public key to be let in." : "";
    const words = `Only this room's owner, ${authorLabel(owner)}, and the keys that it allows can post. ${advice}`;
    return { words, keyHelps: !signer };
  }
  if (hasClass(room, "mb") && !signer) {
    return { words: "This room is a mailbox, which takes only signed messages.", keyHelps: true };
  }
}
