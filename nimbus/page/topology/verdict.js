/** @typedef {{ tone: "good" | "warn" | "bad" | "plain", title: string, text: string }} Verdict */

const CAUSES = new Map([
  ["load", "Too much load"],
  ["hot-key", "A hot key"],
  ["slow-worker", "A slow worker"],
  ["uneven", "Uneven load"],
  ["retrying", "Waiting to retry"],
  ["cores", "Short of cores"],
  ["pending", "Held by open trees"],
  ["failing", "Tuples are failing"],
  ["lost-worker", "Not running"],
  ["hanging", "A task hangs"],
  ["silent-split", "Waiting for a silent split"],
  ["late", "Tuples are late"],
  ["checkpoint", "Checkpoints or commits have stalled"],
]);

/** With these no results come at all. */
const GRAVE = ["lost-worker", "hanging", "checkpoint"];

/** The component that these name does not limit the throughput, and has this flag in the graph. */
const FLAGS = new Map([
  ["silent-split", "WAITING"],
  ["late", "LATE INPUT"],
]);

const STATES = new Map([
  ["starting", ["Starting", "Its workers are opening their tasks."]],
  ["active", ["Measuring", "A diagnosis takes a few seconds."]],
  ["inactive", ["Paused", "Its spouts emit nothing until it is activated."]],
  ["rebalancing", ["Moving its tasks", "They are starting under a new plan."]],
  [
    "killing",
    ["Being killed", "Its spouts have stopped, and it ends when their tuples are through."],
  ],
  ["finished", ["Finished", "Every spout has ended, and every tuple is settled."]],
  ["killed", ["Killed", "Its positions and state are kept."]],
]);

/**
 * How a topology is doing, in any state.
 * @param {Api.Summary} topology
 * @returns {Verdict}
 */
export function verdict({ state, error, diagnosis, waiting }) {
  if (state === "failed")
    return { tone: "bad", title: "Failed", text: error?.split("\n")[0] ?? "" };
  if (diagnosis?.cause === "none" && waiting.length === 0)
    return { tone: "good", title: "Keeping up", text: diagnosis.text };
  if (diagnosis && diagnosis.cause !== "none") {
    return {
      tone: GRAVE.includes(diagnosis.cause) ? "bad" : "warn",
      title: CAUSES.get(diagnosis.cause) ?? "Held back",
      text: diagnosis.text,
    };
  }
  const [title, text] = STATES.get(state) ?? [state, ""];
  return waiting.length
    ? { tone: "warn", title: state === "active" ? "Needs a look" : title, text: waiting[0] }
    : { tone: "plain", title, text };
}

/** @param {Api.Summary} topology */
export const bottleneck = ({ diagnosis }) =>
  diagnosis && diagnosis.cause !== "none" && !FLAGS.has(diagnosis.cause)
    ? diagnosis.component
    : null;

/** @type {(topology: Api.Summary, id: string) => string | null} */
export const flagOf = ({ diagnosis }, id) =>
  diagnosis?.component === id && diagnosis.cause !== "none"
    ? (FLAGS.get(diagnosis.cause) ?? "BOTTLENECK")
    : null;

/** @param {Api.Summary} topology */
export const hasEnded = ({ state }) => ["finished", "failed", "killed"].includes(state);
