import * as api from "../api.js";
import { h } from "../dom.js";
import { Dialog } from "../widgets/dialog.js";
import { DrainField } from "../widgets/fields.js";
import { prose } from "../widgets/text.js";
import { hasEnded } from "./verdict.js";

const EFFECT =
  "Its spouts stop, what they have sent is processed, and its workers end. " +
  "Positions and state are kept, for `gale submit --resume`.";

export class KillDialog {
  #dialog = new Dialog();
  #name;
  #drain = new DrainField();

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  /** @param {Api.Topology} topology */
  async refresh(topology) {
    this.#dialog.review(topology);
  }

  view() {
    const [title, isBlocked] = [`Kill ${this.#name}?`, this.#drain.isWrong];
    const request = () => api.kill(this.#name, this.#drain.seconds);
    const shows = (/** @type {Api.Topology} */ it) => it.state === "killing" || hasEnded(it);
    return this.#dialog.view(
      { title, verb: "Kill", request, shows, isBlocked, isDangerous: true },
      h("p", {}, prose(EFFECT)),
      this.#drain.view(),
    );
  }
}
