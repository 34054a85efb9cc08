import { h, redraw } from "../dom.js";
import { Action } from "./action.js";
import { problem } from "./text.js";

/** A modal form that asks before one request is made. */
export class Dialog {
  #isClosed = false;
  #action = new Action();
  /** @type {HTMLDialogElement | null} */
  #element = null;

  /** Whether it is open, and its request has not been made. */
  get isAsking() {
    return !this.#isClosed && !this.#action.isRunning;
  }

  /** Closes it if a request that got no answer turns out to be done. @param {Api.Topology} topology */
  review(topology) {
    if (this.#action.review(topology)) this.#element?.close();
  }

  /**
   * @param {object} form
   * @param {string} form.title
   * @param {string} form.verb
   * @param {() => Promise<unknown>} form.request
   * @param {(topology: Api.Topology) => boolean} form.shows Whether a topology shows that it was done.
   * @param {boolean} [form.isDangerous]
   * @param {boolean} [form.isBlocked]
   * @param {Page.Child[]} body
   */
  view({ title, verb, request, shows, isDangerous, isBlocked }, ...body) {
    const { isRunning, error } = this.#action;
    if (this.#isClosed) return error !== null && problem(`${verb}: ${error}`);
    const close = () => this.#element?.close();
    const onsubmit = async (/** @type {Event} */ event) => {
      event.preventDefault();
      if (!isBlocked && (await this.#action.run(request, shows))) close();
    };
    const onclose = () => {
      // An error that was seen here need not be shown again. One that comes later is.
      this.#isClosed = true;
      this.#action.dismiss();
      redraw();
    };
    const drawn = (/** @type {HTMLDialogElement} */ element) => {
      if (this.#element !== element) element.showModal();
      this.#element = element;
    };
    return h(
      "dialog",
      { drawn, onclose, "aria-label": title },
      h(
        "form",
        { onsubmit },
        h("h2", {}, title),
        h("fieldset", { disabled: isRunning }, body),
        problem(error),
        h(
          "footer",
          {},
          isRunning &&
            h("span.muted", { role: "status" }, "Under way. Closing this does not stop it."),
          h("button", { type: "button", onclick: close }, isRunning ? "Close" : "Cancel"),
          h(
            "button",
            { class: isDangerous ? "danger" : "primary", disabled: isBlocked || isRunning },
            verb,
          ),
        ),
      ),
    );
  }
}
