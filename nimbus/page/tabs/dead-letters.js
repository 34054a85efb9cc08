import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { count, plural } from "../format.js";
import { isReadOnly } from "../session.js";
import { Action } from "../widgets/action.js";
import { searchField } from "../widgets/fields.js";
import { badge, empty, problem, prose, time, tuple } from "../widgets/text.js";
import { LetterPages } from "./letter-pages.js";

export class DeadLettersTab {
  id = "dead-letters";
  title = "Dead letters";
  #pages = new LetterPages();
  #replaying = new Action();
  /** @type {Map<string, Api.DeadLetter | string | null>} For each open letter: all of it, or why that cannot be had. */
  #opened = new Map();

  /** @param {Page.Scope} scope */
  count({ topology }) {
    return topology.parked || (handlers(topology).length ? made(topology).total : 0);
  }

  /** @param {Page.Scope} scope */
  async refresh({ topology, isLocal }) {
    this.#replaying.review(topology);
    if (!isLocal) await this.#pages.refresh(topology);
  }

  /** @param {Page.Scope} scope */
  view({ topology, isLocal }) {
    const pages = this.#pages;
    const isHandled = handlers(topology).length > 0;
    if (isHandled && (isLocal || (topology.parked === 0 && pages.letters.length === 0)))
      return empty(handling(topology));
    if (isLocal) return empty("`gale run` parks none. A bolt that reads `dead-letters` gets them.");
    const unfound = pages.next
      ? "None of the newer letters has that text. Older searches on."
      : "No letter has that text.";
    const none = pages.filter ? unfound : "No dead letters.";
    return [
      this.#replayBar(topology),
      isHandled && h("p.toolbar", {}, h("span", {}, prose(handling(topology)))),
      problem(this.#replaying.error),
      this.#listBar(),
      pages.letters.length
        ? h(
            "div.entries",
            {},
            pages.letters.map((it) => this.#entry(it, topology)),
          )
        : empty(pages.isLoading ? "Searching…" : none),
    ];
  }

  /** @param {Api.Topology} topology */
  #replayBar(topology) {
    const { parked, replay } = topology;
    const isFiltered = this.#pages.filter !== "";
    const obstacle =
      replayObstacle(topology) ?? (isFiltered ? "To replay all, clear the filter." : null);
    return h(
      "div.toolbar",
      {},
      this.#replayButton("primary", "Replay all", topology, null),
      h(
        "span.muted",
        {},
        prose(
          `${count(parked)} parked. ${obstacle ?? "A replay feeds each back to the bolt that failed it."}`,
        ),
      ),
      replay &&
        h(
          "span",
          { role: "status" },
          `Replay ${replay.state}: ${count(replay.fed)} fed back, ${count(replay.kept)} kept.`,
        ),
    );
  }

  /** @type {(look: string, label: string, topology: Api.Topology, id: string | null) => Page.Child} */
  #replayButton = (look, label, topology, id) => {
    const { isRunning } = this.#replaying;
    // With a filter, "all" could be taken for the letters that are listed.
    const isUnclear = id === null && this.#pages.filter !== "";
    const disabled =
      isRunning || isUnclear || topology.parked === 0 || replayObstacle(topology) !== null;
    const onclick = async () => {
      const shows = (/** @type {Api.Topology} */ now) =>
        now.epoch > topology.epoch && now.replay !== null;
      if (await this.#replaying.run(() => api.replay(topology.name, id), shows)) this.#resume();
    };
    return h("button", { class: look, disabled, onclick }, isRunning ? "Replaying…" : label);
  };

  #resume() {
    this.#pages.isPaused = false;
    this.#pages.search(this.#pages.filter);
  }

  #listBar() {
    const pages = this.#pages;
    const isStill = pages.isPaused || pages.number > 1;
    /** @type {(label: string, act: () => void, disabled?: boolean) => Page.Child} */
    const button = (label, act, disabled) => {
      const onclick = () => {
        act();
        redraw();
      };
      return h("button", { onclick, disabled }, label);
    };
    return h(
      "div.toolbar",
      {},
      searchField("Filter letters", pages.filter, (text) => pages.search(text)),
      isStill
        ? button("Resume", () => this.#resume())
        : button("Pause", () => (pages.isPaused = true)),
      h(
        "div.buttons",
        {},
        h("span.muted", {}, `Page ${pages.number}`),
        button("Newer", () => pages.newer(), pages.isLoading || pages.number === 1),
        button("Older", () => pages.older(), pages.isLoading || pages.next === null),
      ),
    );
  }

  /**
   * A letter that is opened pauses the list, so that new ones do not push it away.
   * @type {(topology: string, id: string, isOpen: boolean) => Promise<void>}
   */
  #toggle = async (topology, id, isOpen) => {
    if (!isOpen) return void this.#opened.delete(id);
    this.#pages.isPaused = true;
    this.#opened.set(id, null);
    redraw();
    const whole = await api.deadLetter(topology, id).catch(api.explain);
    if (this.#opened.has(id)) this.#opened.set(id, whole);
    redraw();
  };

  /**
   * @param {Api.DeadLetter} letter
   * @param {Api.Topology} topology
   */
  #entry(letter, topology) {
    const { id, component, reason, attempts, origin } = letter;
    const whole = this.#opened.get(id) ?? letter;
    const { error, record, raw, raw_text: text } = typeof whole === "string" ? letter : whole;
    const ontoggle = (/** @type {ToggleEvent} */ event) =>
      this.#toggle(topology.name, id, event.newState === "open");
    return h(
      "details.entry",
      { key: id, ontoggle },
      h(
        "summary",
        {},
        time(letter.time),
        h("span.name", {}, component),
        badge(reason),
        h("span.gist", {}, letter.error.split("\n")[0]),
        h("span.gist", {}, letter.record ? tuple(letter.record) : letter.raw_text),
      ),
      h("p.muted", {}, plural(attempts, "attempt"), origin !== null && `, from ${origin}`),
      typeof whole === "string" && problem(`Long values are cut: ${whole}`),
      record && h("pre", {}, JSON.stringify(record, null, 2)),
      raw !== null && h("pre.raw", {}, text ?? `base64: ${raw}`),
      h("pre", {}, error),
      h(
        "p",
        {},
        letter.replayable
          ? this.#replayButton("", "Replay this one", topology, id)
          : h("span.muted", {}, "It has no tuple that a bolt could be given again."),
      ),
    );
  }
}

/** The bolts that read `dead-letters`. @param {Api.Topology} topology */
const handlers = ({ components }) =>
  Object.keys(components).filter((id) =>
    components[id].inputs.some((it) => it.from === "dead-letters"),
  );

/** @param {Api.Topology} topology */
function made({ components }) {
  const atFault = Object.entries(components).filter(([, it]) => it.dead_letters > 0);
  const total = atFault.reduce((sum, [, it]) => sum + it.dead_letters, 0);
  return { total, parts: atFault.map(([id, it]) => `${count(it.dead_letters)} by \`${id}\``) };
}

/** @param {Api.Topology} topology */
function handling(topology) {
  const { total, parts } = made(topology);
  const start = total
    ? `${plural(total, "dead letter")} so far: ${parts.join(", ")}.`
    : "No dead letters so far.";
  return `${start} They go to \`${handlers(topology).join("`, `")}\`, so look for them in its output.`;
}

/** @param {Api.Topology} topology */
function replayObstacle({ state, replay }) {
  if (isReadOnly()) return "A replay needs the cluster's own token.";
  if (["killing", "killed", "failed"].includes(state))
    return "To replay them, first use `gale submit --resume`.";
  return replay?.state === "running" ? "A replay is under way." : null;
}
