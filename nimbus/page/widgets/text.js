// Small pieces of text that look the same everywhere.

import { h } from "../dom.js";
import { clock } from "../format.js";

/** @type {Record<string, string[]>} The API may add words, which get no tone. */
const TONES = {
  good: ["active", "ready", "complete", "acked"],
  warn: ["starting", "rebalancing", "killing", "draining", "incomplete", "released", "late"],
  bad: ["failed", "away", "crashed", "timed-out", "rejected", "unreadable", "too-large"],
};

/** @param {string} word */
export const toneOf = (word) =>
  Object.keys(TONES).find((it) => TONES[it].includes(word)) ?? "plain";

/** @param {string} word */
export const badge = (word) => h("span.badge", { class: toneOf(word) }, word);

/** Plain words, with names in backticks. @param {string} text */
export const prose = (text) =>
  text.split(/`([^`]*)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));

/** @param {string} text */
export const empty = (text) => h("p.empty", {}, prose(text));

/** @param {string | null} text */
export const problem = (text) => text !== null && h("p.problem", { role: "alert" }, prose(text));

/** @param {string} at */
export const time = (at) => h("time", { datetime: at, title: at }, clock(at));

/** @type {(component: string, index: number) => string} */
export const taskName = (component, index) => `${component}[${index}]`;

/** @param {Api.Tuple} fields */
export const tuple = (fields) =>
  h(
    "span.tuple",
    {},
    Object.entries(fields).map(([name, value]) => [
      h("span.muted", {}, `${name}=`),
      `${JSON.stringify(value)} `,
    ]),
  );
