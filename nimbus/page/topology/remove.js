import * as api from "../api.js";
import { h } from "../dom.js";
import { Dialog } from "../widgets/dialog.js";

const EFFECT =
  "Its positions, its state and its dead letters are deleted, and it cannot be resumed.";

export class RemoveDialog {
  #dialog = new Dialog();
  #name;

  /** @param {string} name */
  constructor(name) {
    this.#name = name;
  }

  /** @param {Api.Topology} topology */
  async refresh(topology) {
    this.#dialog.review(topology);
  }

  view() {
    const request = async () => {
      await api.remove(this.#name);
      location.hash = "#/";
    };
    const title = `Remove ${this.#name}?`;
    return this.#dialog.view(
      { title, verb: "Remove", request, shows: () => false, isDangerous: true },
      h("p", {}, EFFECT),
    );
  }
}
