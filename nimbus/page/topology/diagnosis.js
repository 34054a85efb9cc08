// The answer at the top of the screen: what is wrong, and what to do.

import { h } from "../dom.js";
import { clock, plural, rate } from "../format.js";
import { isReadOnly } from "../session.js";
import { command } from "../widgets/command.js";
import { prose } from "../widgets/text.js";
import { verdict } from "./verdict.js";

const SIGNS = { good: "✓", warn: "!", bad: "✕", plain: "i" };
/** Rates are means of these, so that a rare failure does not make its note blink. */
const RECENT_POINTS = 10;

/** @typedef {{ rebalance(change: Api.Rebalance): void, open(tab: string): void, select(id: null): void }} User */

/**
 * @param {Api.Topology} topology
 * @param {Api.Point[]} points
 * @param {User} user
 */
export function diagnosisCard(topology, points, user) {
  const { tone, title, text } = verdict(topology);
  const { commands = [], rebalance = null } = topology.diagnosis ?? {};
  return h(
    "section.card.diagnosis",
    { class: tone, "aria-label": "Diagnosis" },
    h("span.sign", { "aria-hidden": "true" }, SIGNS[tone]),
    h(
      "div.finding",
      {},
      h("h2", { "aria-live": "polite" }, title),
      h("p", {}, prose(text)),
      topology.error?.includes("\n") &&
        h("details", {}, h("summary", {}, "The whole error"), h("pre", {}, topology.error)),
      h("ul.notes", {}, notes(topology, points, user)),
    ),
    commands.length > 0 &&
      h(
        "div.remedy",
        {},
        h("h3", {}, "What would help"),
        commands.map(command),
        rebalance &&
          h(
            "button.primary",
            { disabled: isReadOnly(), onclick: () => user.rebalance(rebalance) },
            "Preview this rebalance",
          ),
      ),
  );
}

/**
 * What else an operator should know, though it is not the bottleneck.
 * @param {Api.Topology} topology
 * @param {Api.Point[]} points
 * @param {User} user
 */
function notes({ state, diagnosis, waiting, parked, reopened, scaling }, points, user) {
  // Each note is about the whole topology, so no choice of a component may hide what it points to.
  const open = (/** @type {string} */ tab) => {
    user.select(null);
    user.open(tab);
  };
  /** @type {(text: string, tab?: string, label?: string) => Page.Child} */
  const note = (text, tab, label) =>
    h("li", {}, prose(text), tab && [" ", h("button.link", { onclick: () => open(tab) }, label)]);
  const recent = state === "active" ? points.slice(-RECENT_POINTS) : [];
  const failed = recent.reduce((mean, it) => mean + it.failed_per_second / recent.length, 0);
  const shed = recent.reduce((mean, it) => mean + it.shed_per_second / recent.length, 0);
  const late = recent.reduce((mean, it) => mean + it.late_per_second / recent.length, 0);
  const decision = scaling.at(-1);
  // The two are worded at different moments, so their counts of seconds may differ.
  const gist = (/** @type {string} */ text) => text.toLowerCase().replace(/\d+ s\b/g, "");
  const isSaid = (/** @type {string} */ why) => gist(diagnosis?.text ?? "").includes(gist(why));
  return [
    // With no diagnosis of trouble, the first is the verdict.
    waiting
      .slice(diagnosis && diagnosis.cause !== "none" ? 0 : 1)
      .filter((why) => !isSaid(why))
      .map((why) => note(`Waiting: ${why}`)),
    failed > 0 && note(`Tuples fail at ${rate(failed)}.`, "errors", "See why"),
    late > 0 && note(`Tuples come late at ${rate(late)}.`, "components", "See where"),
    shed > 0 && note(`Tuples are shed at ${rate(shed)}, to hold the latency.`),
    parked > 0 && note(`${plural(parked, "dead letter")} parked.`, "dead-letters", "Read"),
    reopened.length > 0 && note(`Lost their memory: \`${reopened.join("`, `")}\`.`),
    decision && note(`Scaling, at ${clock(decision.time)}: ${decision.text}`, "scaling", "History"),
  ];
}
