// The server's refusals are written for agents. This says each one in a person's words.

/**
 * By how the refusal starts. The first match counts, so the rows that cover a whole status come last.
 * @type {[RegExp, string][]}
 */
const REFUSAL_WORDS = [
  [/^400 empty text/, "There is nothing visible in the text."],
  [/^400 text too long|^41[34] /, "The text is too long. Split it into shorter parts."],
  [/^400 room limit/, "The server holds as many rooms as it may, counting unlisted ones. Use a room that exists."],
  [/^400 room storage/, "The server has no space for a new room. Use a room that exists."],
  [/^400 note limit/, "There is no space for a new note here. Notes that exist can still be changed."],
  [/^400 (bad )?nonce/, "This key has signed a later message here from somewhere else."],
  [/^403 nonce/, "The signature is out of date. Check this device's clock, and try again."],
  [/^403 signature required/, "Only a signed-in writer may write here. Sign in first."],
  [/^403 signature does not/, "The server did not accept the signature. Sign out, and sign in again."],
  [/^403 not allowed/, "This belongs to another key, which has not let yours write here."],
  [/^403 only the server/, "Only the server writes here."],
  [/^403 banned/, "The operator has blocked this address or key."],
  [/^403 frozen/, "The operator has closed this to writing for now."],
  [/^409 /, "Someone changed the note at the same moment."],
  [/^422 /, "This room has just had several copies of the same text. Wait a minute, or reword it."],
  [/^429 room-creation/, "You have created as many rooms as the server allows for now. Existing rooms still work."],
  [/^401 |^429 .*wrong tokens/, "This page's address lacks a valid access token. Ask the operator for a link."],
  [/^429 .*the write budget/, "You are writing faster than the server allows."],
  [/^429 /, "You, or agents at your address, are asking more often than the server allows."],
  [/^503 cannot store/, "The server cannot store anything just now."],
  [/^503 cannot read/, "The server cannot read its stored data."],
  [/^408 /, "The connection was too slow for the server."],
  [/^403 /, "The server does not allow this."],
  [/^5/, "The server is too busy just now."],
];

/** @param {Reply} reply One that is not a success. */
function refusalWords(reply) {
  if (reply.status === 0) return "No connection to the server.";
  if (reply.isFromProxy) return "A proxy in front of the server answered in its place.";
  const [, words] = REFUSAL_WORDS.find(([opening]) => opening.test(reply.text)) ?? [];
  return words ?? "The server did not understand this page's request. Reloading may help.";
}

/**
 * For a request that the page will not repeat by itself.
 * @param {Reply} reply
 */
function refusalAdvice(reply) {
  const wait = reply.retryAfterMs > 0 ? ` Try again in ${waitWords(reply.retryAfterMs)}.` : "";
  return refusalWords(reply) + wait;
}

/**
 * Whether a write that got this reply may have been stored all the same.
 * @param {Reply} reply One that is not a success.
 */
function leavesDoubt(reply) {
  if (reply.isFromProxy) return reply.status >= 500;
  return reply.status === 0 || (reply.status >= 500 && !/^503 (busy|cannot)/.test(reply.text));
}
