// Form controls.

import { h, redraw } from "../dom.js";
import { problem } from "./text.js";

/** @type {(changed: (input: HTMLInputElement) => void) => (event: Event) => void} */
const handler = (changed) => (event) => {
  changed(/** @type {HTMLInputElement} */ (event.target));
  redraw();
};

/**
 * @param {Page.Child} label
 * @param {import("../dom.js").Props & { value?: number }} props
 * @param {(value: number | null) => void} changed Gets null for an empty field, and NaN for what is no number.
 */
export function numberField(label, { value = NaN, ...props }, changed) {
  const oninput = handler((input) =>
    changed(input.value === "" && !input.validity.badInput ? null : input.valueAsNumber),
  );
  // To write the number back at each key would move the cursor.
  const drawn = (/** @type {HTMLInputElement} */ input) => {
    if (!Number.isNaN(value) && input.valueAsNumber !== value) input.valueAsNumber = value;
  };
  return h(
    "label.field",
    {},
    h("span", {}, label),
    h("input", { type: "number", ...props, oninput, drawn }),
  );
}

/** The longest that a change may drain for. */
export class DrainField {
  /** @type {number | null} */
  seconds = null;

  get isWrong() {
    return this.seconds !== null && !(this.seconds >= 0);
  }

  view() {
    const props = { name: "wait", min: 0, step: "any", placeholder: "default" };
    const label = [
      "Seconds to drain for, at most ",
      h("span.muted", {}, "by default, message_timeout"),
    ];
    return [
      numberField(label, props, (seconds) => (this.seconds = seconds)),
      this.isWrong && problem("The seconds to drain for must be 0 or more."),
    ];
  }
}

/**
 * @param {string} label
 * @param {(text: string) => void} changed
 * @param {string} value
 */
export function searchField(label, value, changed) {
  const oninput = handler((input) => changed(input.value));
  return h("input", { type: "search", placeholder: label, "aria-label": label, value, oninput });
}

/**
 * @param {string} label
 * @param {string[][]} options Each is a value and its text.
 * @param {string} value
 * @param {(value: string) => void} changed
 */
export function choice(label, options, value, changed) {
  return h(
    "select",
    { "aria-label": label, value, onchange: handler((it) => changed(it.value)) },
    options.map(([value, text]) => h("option", { key: value, value }, text)),
  );
}

/**
 * @param {Page.Scope} scope
 * @param {string} [none] What choosing none is called.
 */
export function componentChoice({ topology, selected, select }, none = "All components") {
  const options = [["", none], ...Object.keys(topology.components).map((id) => [id, id])];
  return choice("Component", options, selected ?? "", (id) => select(id || null));
}
