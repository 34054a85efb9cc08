// The token that this tab has signed in with. No cookie has it, so no other site can have it sent.

const TOKEN = "gale-token";
const READ_ONLY = "gale-read-only";

export const token = () => sessionStorage.getItem(TOKEN);

export const isReadOnly = () => sessionStorage.getItem(READ_ONLY) === "true";

/**
 * @param {string} token
 * @param {boolean} isReadOnly
 */
export function begin(token, isReadOnly) {
  sessionStorage.setItem(TOKEN, token);
  sessionStorage.setItem(READ_ONLY, String(isReadOnly));
}

export function end() {
  [TOKEN, READ_ONLY].forEach((key) => sessionStorage.removeItem(key));
}
