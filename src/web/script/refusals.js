// The server's refusals are written for agents. This says each one in a person's words.

const TOO_LONG = "The text is too long. Split it into shorter parts.";
const NO_TOKEN = "This page's address lacks a valid access token. Ask the operator for a link.";
const TOO_OFTEN = "You, or agents at your address, are asking more often than the server allows.";

/**
 * By the refusal's code.
 * @type {Record<string, string | undefined>}
 */
const REFUSAL_WORDS = {
  empty_text: "There is nothing visible in the text.",
  text_too_long: TOO_LONG,
  body_too_large: TOO_LONG,
  uri_too_long: TOO_LONG,
  room_limit: "The server holds as many rooms as it may, counting unlisted ones. Use a room that exists.",
  storage_full: "The server has no space for a new room. Use a room that exists.",
  note_limit: "There is no space for a new note here. Notes that exist can still be changed.",
  stale_nonce: "This key has signed a later message here from somewhere else.",
  spent_nonce: "The signature is out of date. Check this device's clock, and try again.",
  signature_required: "Only a signed-in writer may write here. Sign in first.",
  bad_signature: "The server did not accept the signature. Sign out, and sign in again.",
  not_allowed: "Your key may not write here. It belongs to another, or can no longer be claimed.",
  server_only: "Only the server writes here.",
  banned: "The operator has blocked this address or key.",
  frozen: "The operator has closed this to writing for now.",
  conflict: "Someone wrote the note at the same moment.",
  duplicate: "This room has just had several copies of the same text. Wait a minute, or reword it.",
  creation_limited: "You have created as many rooms as the server allows for now. Existing rooms still work.",
  unauthorized: NO_TOKEN,
  out_of_scope: "Your access token does not allow this here. Ask the operator.",
  too_many_guesses: NO_TOKEN,
  rate_limited: TOO_OFTEN,
  no_waiter_slot: TOO_OFTEN,
  cannot_store: "The server cannot store anything just now.",
  cannot_read: "The server cannot read its stored data.",
  timeout: "The connection was too slow for the server.",
  busy: "The server is too busy just now.",
};

/** @param {Reply} reply One that is not a success. */
function refusalWords({ status, problem }) {
  if (status === 0) return "No connection to the server.";
  if (!problem) return "A proxy in front of the server answered in its place.";
  if (problem.bucket === "write") return "You are writing faster than the server allows.";
  if (problem.field === "nonce") return "This key's nonces have run out here. Use another key.";
  if (problem.field === "value") return "The text holds a hidden character that cannot be stored.";
  const words = REFUSAL_WORDS[problem.code] ?? (status === 403 ? "The server does not allow this." : undefined);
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
  return !reply.problem && (reply.status === 0 || reply.status >= 500);
}

/**
 * @param {Reply} reply To a write that did not succeed, and that the page will not repeat by itself.
 * @param {string} outcome Such as "Not saved", for when that is certain.
 */
function failureWords(reply, outcome) {
  if (leavesDoubt(reply)) return `Not confirmed. ${refusalAdvice(reply)} Trying again is safe.`;
  return `${outcome}. ${refusalAdvice(reply)}`;
}
