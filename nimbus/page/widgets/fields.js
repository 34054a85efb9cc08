// Form controls.

import { h, redraw } from "../dom.js";

/** @type {(changed: (input: HTMLInputElement) => void) => (event: Event) => void} */
const handler = (changed) => (event) => {
  changed(/** @type {HTMLInputElement} */ (event.target));
  redraw();
};

/**
 * @param {Page.Child} label
 * @param {import("../dom.js").Props} props `value` is only what it starts with.
 * @param {(value: number | null) => void} changed Gets null for an empty field.
 */
export function numberField(label, props, changed) {
  const oninput = handler((input) => changed(input.value === "" ? null : input.valueAsNumber));
  return h(
    "label.field",
    {},
    h("span", {}, label),
    h("input", { type: "number", ...props, oninput }),
  );
}

/** @param {(seconds: number | null) => void} changed */
export function drainField(changed) {
  const props = { name: "wait", min: 0, step: "any", placeholder: "default" };
  const label = [
    "Seconds to drain for, at most ",
    h("span.muted", {}, "by default, message_timeout"),
  ];
  return numberField(label, props, changed);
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
