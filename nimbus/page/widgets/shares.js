// How a task's time divides. The shares differ in pattern and order, as well as in colour.

import { h } from "../dom.js";
import { percent } from "../format.js";

/** What is left is idle. */
export const SHARES = /** @type {const} */ (["busy", "blocked", "starved"]);

const MEANINGS = {
  busy: "In its own code, or waiting for what that calls",
  blocked: "Waiting for room downstream",
  starved: "Waiting for a core",
  idle: "Waiting for input",
};
const ALL = /** @type {const} */ ([...SHARES, "idle"]);

/** @param {Api.Load} load */
const isStopped = (load) => ALL.every((it) => load[it] === 0);

/** @param {Api.Load} load */
export const inWords = (load) =>
  isStopped(load) ? "not running" : ALL.map((it) => `${percent(load[it])} ${it}`).join(", ");

/** The share that takes most of the time, as in "80% blocked". @param {Api.Load} load */
export function largest(load) {
  if (isStopped(load)) return "not running";
  const share = ALL.reduce((most, it) => (load[it] > load[most] ? it : most));
  return `${percent(load[share])} ${share}`;
}

/** @param {Api.Load | null} load */
export function sharesBar(load) {
  if (!load) return "–";
  const parts = SHARES.map((it) => h("i", { class: it, style: { width: `${load[it] * 100}%` } }));
  return h("span", { title: inWords(load) }, h("span.shares", {}, parts), largest(load));
}

export function sharesLegend() {
  return h(
    "span.legend",
    {},
    ALL.map((it) => h("span", { title: MEANINGS[it] }, h("i.swatch", { class: it }), it)),
  );
}
