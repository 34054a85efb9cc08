import * as api from "../api.js";
import { h } from "../dom.js";
import { Dialog } from "../widgets/dialog.js";
import { drainField } from "../widgets/fields.js";
import { prose } from "../widgets/text.js";

const EFFECT =
  "Its spouts stop, what they have sent is processed, and its workers end. " +
  "Positions and state are kept, for `gale submit --resume`.";

export class KillDialog {
  #dialog = new Dialog();
  #name;
  /** @type {number | null} */
  #waitSeconds = null;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  view() {
    const request = () => api.kill(this.#name, this.#waitSeconds);
    return this.#dialog.view(
      { title: `Kill ${this.#name}?`, verb: "Kill", request, isDangerous: true },
      h("p", {}, prose(EFFECT)),
      drainField((seconds) => (this.#waitSeconds = seconds)),
    );
  }
}
