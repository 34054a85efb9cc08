// What is shown in place of any screen, while Nimbus wants a token.

import * as api from "./api.js";
import { h, redraw } from "./dom.js";
import { refreshNow } from "./poll.js";
import * as session from "./session.js";
import { problem } from "./widgets/text.js";

/** @type {string | null} */
let mistake = null;
/** @type {HTMLElement | null} */
let focused = null;

/** `autofocus` works only once for a document, and not if its address has a fragment. @param {HTMLElement} field */
function focusOnce(field) {
  if (field !== focused) field.focus();
  focused = field;
}

/** @param {SubmitEvent} event */
async function submit(event) {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.currentTarget);
  const token = String(new FormData(form).get("token")).trim();
  try {
    if (!/^[!-~]+$/.test(token)) throw new api.ApiError(401, "");
    session.begin(token, (await api.clusterAs(token)).read_only);
    mistake = null;
    refreshNow();
  } catch (error) {
    mistake = api.wantsToken(error) ? "That token is wrong." : api.explain(error);
  }
  redraw();
}

export function signIn() {
  const field = { type: "password", name: "token", autocomplete: "current-password" };
  return h(
    "form.card.sign-in",
    { onsubmit: submit },
    h("h1", {}, "Sign in"),
    h("label", {}, "Token", h("input", { ...field, required: true, drawn: focusOnce })),
    h(
      "p.muted",
      {},
      "The cluster's token, or its read-only one. It is kept until this tab closes.",
    ),
    problem(mistake),
    h("button.primary", { type: "submit" }, "Sign in"),
  );
}
