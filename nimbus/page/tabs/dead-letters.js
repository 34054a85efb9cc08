import * as api from "../api.js";
import { h } from "../dom.js";
import { count, plural } from "../format.js";
import { isReadOnly } from "../session.js";
import { hasEnded } from "../topology/verdict.js";
import { Action } from "../widgets/action.js";
import { badge, empty, problem, time, tuple } from "../widgets/text.js";

export class DeadLettersTab {
  id = "dead-letters";
  title = "Dead letters";
  /** @type {Api.DeadLetter[]} */
  #letters = [];
  /** What the topology said of its letters when they were last read from storage. */
  #version = "";
  #replaying = new Action();

  /** @param {Page.Scope} scope */
  count({ topology }) {
    return topology.parked;
  }

  /** @param {Page.Scope} scope */
  async refresh({ topology: { name, parked, replay, epoch }, isLocal }) {
    const version = JSON.stringify([parked, replay, epoch]);
    if (isLocal || version === this.#version) return;
    this.#letters = await api.deadLetters(name);
    this.#version = version;
  }

  /** @param {Page.Scope} scope */
  view({ topology, isLocal }) {
    if (isLocal) return empty("`gale run` parks none. A bolt that reads `dead-letters` gets them.");
    const { name, parked, replay } = topology;
    const isStopped = hasEnded(topology) && topology.state !== "finished";
    const disabled = parked === 0 || replay?.state === "running" || isStopped || isReadOnly();
    const shown =
      parked > this.#letters.length ? `; these are the latest ${this.#letters.length}` : "";
    return [
      h(
        "div.toolbar",
        {},
        h(
          "button.primary",
          { disabled, onclick: () => this.#replaying.run(() => api.replay(name)) },
          "Replay",
        ),
        h(
          "span.muted",
          {},
          `${count(parked)} parked${shown}. A replay feeds each back to the bolt that failed it.`,
        ),
        replay &&
          h(
            "span",
            { role: "status" },
            `Replay ${replay.state}: ${count(replay.fed)} fed back, ${count(replay.kept)} kept.`,
          ),
      ),
      problem(this.#replaying.error),
      this.#letters.length
        ? h("div.entries", {}, this.#letters.map(entry))
        : empty("No dead letters."),
    ];
  }
}

/** @param {Api.DeadLetter} letter */
function entry({ component, reason, error, attempts, time: at, origin, record, raw }) {
  return h(
    "details.entry",
    { key: `${at} ${component} ${origin}` },
    h(
      "summary",
      {},
      time(at),
      h("span.name", {}, component),
      badge(reason),
      h("span.gist", {}, error.split("\n")[0]),
      h("span.gist", {}, record && tuple(record)),
    ),
    h("p.muted", {}, plural(attempts, "attempt"), origin !== null && `, from ${origin}`),
    record && h("pre", {}, JSON.stringify(record, null, 2)),
    raw !== null && h("pre", {}, `base64: ${raw}`),
    h("pre", {}, error),
  );
}
