// Changing and deleting a note, always on the condition that it still has the value that the reader was shown.

const TOPIC_NAMESPACE = "topic";
const RENEWAL_RETRIES_MAX = 3;

/**
 * @param {string} ns
 * @param {string} [key]
 * @returns {string} Empty if the reader may change that note, or with no key any note there.
 */
function whyReadOnly(ns, key) {
  const isOwnership = ROOM_NAMESPACES.includes(ns) && ns !== TOPIC_NAMESPACE;
  if (isOwnership) return "This note records who owns a room, and cannot be changed here.";
  if (!rights.writesNotes(ns, key)) return "Your token can read this note, but not change it.";
  if (DID.test(ns) && identity.signer?.did !== ns) return `Only the key ${authorLabel(ns)} can change this note.`;
  return "";
}

/**
 * What will be stored for a typed value. It is kept exactly, except that a topic is always one line.
 * @param {string} ns
 * @param {string} typed
 * @param {string | null} original
 */
function noteValue(ns, typed, original) {
  return withoutTokens(ns === TOPIC_NAMESPACE ? sweep(typed) : withEndingsOf(typed, original ?? ""));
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
 * Makes a change unless the note's value has changed. A renewal gives the note a new rev, and is no such change.
 * @param {Note} note
 * @param {(condition: {if_rev?: number, if?: string}) => Promise<Reply>} attempt
 */
async function unlessChanged({ ns, rev, value }, attempt) {
  let reply = await attempt({ if_rev: rev });
  for (let retries = 0; retries < RENEWAL_RETRIES_MAX && value !== null && reply.problem?.value === value; retries++) {
    // On a slow link every rev is stale by the time that it is used. But only a rev can be signed.
    reply = await attempt(DID.test(ns) ? { if_rev: reply.problem.rev } : { if: value });
  }
  window.dispatchEvent(new Event("note-written"));
  return reply;
}

/**
 * @param {Note} note The version to replace.
 * @param {string} value
 * @param {number} [lapsedTtl] That of the lease which the note was, if it has gone.
 */
function writeNote(note, value, lapsedTtl) {
  const { ns, key, rev } = note;
  return unlessChanged(note, async (condition) => {
    // A write with no ttl would turn a lease into a note that never expires. One that was renewed has its whole time.
    const seconds = condition.if_rev === rev ? leaseSecondsLeft(note) : leaseSeconds(note);
    const ttl = seconds === undefined ? lapsedTtl : Math.max(1, Math.ceil(seconds));
    const signature = await noteSignature(
      ns,
      (nonce) => `!set|${key}|${nonce}|${condition.if_rev}|${ttl ?? ""}|${value}`,
    );
    const params = { if_rev: condition.if_rev, ttl, lines: ns === TOPIC_NAMESPACE ? undefined : 1, format: "json" };
    return request(`/kv/${ns}/${key}`, params, { body: { value, if: condition.if, ...signature } });
  });
}

/** @param {Note} note The version to delete. */
function deleteNote(note) {
  const { ns, key } = note;
  return unlessChanged(note, async (condition) => {
    const signature = await noteSignature(ns, (nonce) => `!delete|${key}|${nonce}|${condition.if_rev}`);
    const body = { if: condition.if, ...signature };
    return request(`/kv/${ns}/${key}/delete`, { if_rev: condition.if_rev }, { body });
  });
}
