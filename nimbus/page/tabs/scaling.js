import { h } from "../dom.js";
import { empty, prose, time } from "../widgets/text.js";

/** @type {Page.Tab} */
export const scalingTab = {
  id: "scaling",
  title: "Scaling",
  view({ topology: { scaling, components } }) {
    if (scaling.length === 0) {
      return Object.values(components).some((it) => it.scale)
        ? empty("No decisions yet.")
        : empty("No bolt scales by itself. `parallelism: { min: 1, max: 8 }` makes one.");
    }
    return h(
      "ul.events",
      {},
      scaling
        .toReversed()
        .map((it) => h("li", { key: it.time }, time(it.time), " ", prose(it.text))),
    );
  },
};
