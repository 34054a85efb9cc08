// One topology on one screen.

import { choose, chosen } from "../address.js";
import * as api from "../api.js";
import { h, redraw } from "../dom.js";
import { Graph } from "../graph/graph.js";
import { refreshNow } from "../poll.js";
import { Tabs } from "../tabs/tabs.js";
import { Controls } from "./controls.js";
import { diagnosisCard } from "./diagnosis.js";
import { History } from "./history.js";
import { inspector } from "./inspector.js";

export class TopologyScreen {
  #name;
  #tabs;
  #controls = new Controls();
  #graph = new Graph();
  #history = new History();
  /** @type {Api.Cluster | null} */
  #cluster = null;
  /** @type {Api.Topology | null} */
  #topology = null;
  #selected = chosen("component");

  /**
   * @param {string} name
   * @param {string | undefined} tab
   */
  constructor(name, tab) {
    this.#name = name;
    this.#tabs = new Tabs(name, tab);
  }

  async refresh() {
    this.#cluster ??= await api.cluster();
    const topology = await api.topology(this.#name);
    this.#topology = topology;
    await Promise.all([
      this.#controls.refresh(topology),
      this.#history.refresh(this.#name),
      this.#tabs.refresh(this.#scope(topology)),
    ]);
  }

  /**
   * @param {Api.Topology} topology
   * @returns {Page.Scope}
   */
  #scope(topology) {
    // An update can take away the component that was chosen.
    const exists = this.#selected !== null && Object.hasOwn(topology.components, this.#selected);
    const select = (/** @type {string | null} */ id) => {
      this.#selected = id;
      choose("component", id);
      redraw();
      refreshNow();
    };
    const isLocal = this.#cluster?.local ?? false;
    return { topology, isLocal, selected: exists ? this.#selected : null, select };
  }

  view() {
    const topology = this.#topology;
    if (!topology) return null;
    const scope = this.#scope(topology);
    const open = (/** @type {string} */ tab) => this.#tabs.reveal(tab);
    const rebalance = (/** @type {Api.Rebalance} */ it) => this.#controls.rebalance(topology, it);
    return [
      this.#controls.view(topology, scope.isLocal),
      diagnosisCard(topology, this.#history.points, { open, rebalance, select: scope.select }),
      h("section.card", { "aria-label": "Graph" }, this.#graph.view(scope), inspector(scope, open)),
      this.#history.view(topology),
      this.#tabs.view(scope),
    ];
  }
}
