// Where this instance is, for the page's own requests and for the addresses that it hands to others.

const TOKEN_PLACEHOLDER = "YOUR_TOKEN";
const TOKENS = /tct_[0-9a-f]{40}/gi;
const TOKEN_WORDS = `An access token is a secret, so it becomes ${TOKEN_PLACEHOLDER}.`;

/** A page that was opened under a token's prefix makes its requests under it too. */
const BASE_PATH = location.pathname.match(/^\/t\/[^/]+/)?.[0] ?? "";

/** The server writes its two settings into this element. */
const INSTANCE = pick('meta[name="instance"]', HTMLMetaElement).dataset;
const NEEDS_TOKEN = INSTANCE.needsToken === "true";

/** What the page shows or copies is meant for others, who have tokens of their own or need none. */
const SHOWN_BASE = (INSTANCE.publicUrl || location.origin) + (NEEDS_TOKEN ? `/t/${TOKEN_PLACEHOLDER}` : "");

/**
 * The address bar holds a token, so a link that is pasted from there would publish it.
 * @param {string} text
 */
function withoutTokens(text) {
  return text.replace(TOKENS, TOKEN_PLACEHOLDER);
}

/** @param {string} hash */
function copyPermalink(hash) {
  const advice = NEEDS_TOKEN ? `Its reader must replace ${TOKEN_PLACEHOLDER} with their own token.` : "";
  return copyText(withoutTokens(`${SHOWN_BASE}/humans${hash}`), "Link copied", advice);
}
