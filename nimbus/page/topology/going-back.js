// A rewind or a rollback can be confirmed only once its dry run has been shown.

import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { refreshNow } from "../poll.js";
import { Dialog } from "../widgets/dialog.js";
import { problem, prose } from "../widgets/text.js";

class PreviewedDialog {
  #dialog = new Dialog();
  /** @type {Api.Preview | string | null} The dry run's answer, or why it was refused. */
  #answer = null;
  #edits = 0;
  #ask;
  #epoch;

  /**
   * @param {Api.Topology} topology
   * @param {(isDryRun: boolean) => Promise<Api.Preview>} ask
   */
  constructor(topology, ask) {
    this.#ask = ask;
    this.#epoch = topology.epoch;
    refreshNow();
  }

  /** @param {Api.Topology} topology */
  async refresh(topology) {
    this.#dialog.review(topology);
    if (!this.#dialog.isAsking) return;
    const edits = this.#edits;
    const answer = await this.#ask(true).catch((it) => (api.isOutage(it) ? null : api.explain(it)));
    if (edits === this.#edits) this.#answer = answer;
    this.#epoch = topology.epoch;
    redraw();
  }

  /** Forgets a preview that an edit has outdated. */
  edited() {
    [this.#answer, this.#edits] = [null, this.#edits + 1];
    redraw();
    refreshNow();
  }

  /**
   * @param {string} title
   * @param {string} verb
   * @param {Page.Child[]} body
   */
  form(title, verb, ...body) {
    const [answer, epoch] = [this.#answer, this.#epoch];
    const shows = (/** @type {Api.Topology} */ now) => now.epoch > epoch;
    const isBlocked = answer === null || typeof answer === "string";
    return this.#dialog.view(
      { title, verb, request: () => this.#ask(false), shows, isBlocked, isDangerous: true },
      body,
      h(
        "div.preview",
        { "aria-live": "polite" },
        h("h3", {}, "What would happen"),
        effects(answer),
      ),
    );
  }
}

export class RewindDialog {
  /** @type {Set<string>} */
  #muted = new Set();
  #form;
  #title;
  #sinks;

  /**
   * @param {Api.Topology} topology
   * @param {number} checkpoint
   */
  constructor(topology, checkpoint) {
    this.#title = `Rewind ${topology.name} to checkpoint ${checkpoint}`;
    this.#sinks = topology.sinks.map((it) => it.id);
    this.#form = new PreviewedDialog(topology, (isDryRun) =>
      api.rewind(topology.name, checkpoint, [...this.#muted], isDryRun),
    );
  }

  /** @param {Api.Topology} topology */
  refresh(topology) {
    return this.#form.refresh(topology);
  }

  /** @param {string} id */
  #muteField(id) {
    const onchange = () => {
      if (!this.#muted.delete(id)) this.#muted.add(id);
      this.#form.edited();
    };
    const box = { type: "checkbox", name: `mute-${id}`, checked: this.#muted.has(id), onchange };
    return h("p", {}, h("label", {}, h("input", box), " Mute ", h("code", {}, id)));
  }

  view() {
    const fields = this.#sinks.map((id) => this.#muteField(id));
    return this.#form.form(this.#title, "Rewind", fields);
  }
}

export class RollbackDialog {
  #form;
  #title;

  /**
   * @param {Api.Topology} topology
   * @param {number} version
   */
  constructor(topology, version) {
    this.#title = `Roll ${topology.name} back to version ${version}`;
    this.#form = new PreviewedDialog(topology, (isDryRun) =>
      api.rollback(topology.name, version, isDryRun),
    );
  }

  /** @param {Api.Topology} topology */
  refresh(topology) {
    return this.#form.refresh(topology);
  }

  view() {
    return this.#form.form(this.#title, "Roll back");
  }
}

/** @param {Api.Preview | string | null} answer */
function effects(answer) {
  if (answer === null) return h("p.muted", {}, "Asking Nimbus…");
  if (typeof answer === "string") return problem(answer);
  const { changed, state, sinks } = answer;
  const lines = [
    ...(changed.length ? [`These would change: \`${changed.join("`, `")}\`.`] : []),
    ...state.flatMap(({ bolt, kept, starts_empty }) => [
      ...kept.map((what) => `\`${bolt}\` keeps ${what}.`),
      ...starts_empty.map((what) => `\`${bolt}\` starts empty: ${what}.`),
    ]),
    ...Object.entries(sinks).map(([id, fate]) => `\`${id}\` ${fate}.`),
  ];
  return lines.map((line) => h("p", {}, prose(line)));
}
