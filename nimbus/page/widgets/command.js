import { h } from "../dom.js";

/** A command line, with a button that copies it. @param {string} text */
export function command(text) {
  return h(
    "div.command",
    { key: text },
    h("code", {}, text),
    h("button.quiet", { onclick: copy, "aria-label": `Copy ${text}` }, "Copy"),
  );
}

/** @param {Event} event */
async function copy(event) {
  const button = /** @type {HTMLElement} */ (event.currentTarget);
  const code = /** @type {HTMLElement} */ (button.previousElementSibling);
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // Plain HTTP has `navigator.clipboard` only on loopback.
    getSelection()?.selectAllChildren(code);
    if (!document.execCommand("copy")) return;
  }
  button.dataset.copied = "";
  setTimeout(() => delete button.dataset.copied, 1500);
}
