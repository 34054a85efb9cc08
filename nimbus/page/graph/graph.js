// The live graph of a topology.

import { h } from "../dom.js";
import { bottleneck, flagOf } from "../topology/verdict.js";
import { sharesLegend } from "../widgets/shares.js";
import { courseBack, plotCourses } from "./courses.js";
import { edgeLabel, edgeLine, edgesOf, flow, isFeedback } from "./edges.js";
import { Finder } from "./finder.js";
import { labels } from "./labels.js";
import { NODE, layOut } from "./layout.js";
import { LABEL_LENGTHS, node, patterns } from "./node.js";
import { Viewport } from "./viewport.js";

/** @import { Course } from "./courses.js" */
/** @import { Edge } from "./edges.js" */
/** @import { Layout } from "./layout.js" */

const HELP = "Drag or use the arrow keys to move. Zoom with Ctrl and the wheel, or + and -.";

export class Graph {
  #viewport = new Viewport();
  #finder = new Finder();
  /** @type {Map<string, string>[]} By id: the name of each node from near, and from afar. */
  #labels = [];
  /** What `#layout` and `#courses` were made for. They last until an update changes it. */
  #shape = "";
  #layout = layOut([], []);
  /** @type {Course[]} */
  #courses = [];

  /**
   * @param {Api.Topology} topology
   * @param {Edge[]} edges
   */
  #arrange({ components }, edges) {
    const ids = [...new Set([...Object.keys(components), ...edges.map((edge) => edge.from)])];
    const shape = JSON.stringify([ids, edges.map((it) => [it.from, it.to, isFeedback(it)])]);
    if (shape === this.#shape) return;
    const forward = edges.filter((edge) => !isFeedback(edge));
    [this.#shape, this.#layout] = [shape, layOut(ids, forward)];
    const { nodes, routes } = this.#layout;
    const courses = plotCourses(routes);
    const spot = (/** @type {string} */ id) => nodes.get(id) ?? { x: 0, y: 0 };
    this.#courses = edges.map(
      (edge) => courses[forward.indexOf(edge)] ?? courseBack(spot(edge.from), spot(edge.to)),
    );
    this.#labels = LABEL_LENGTHS.map((length) => labels(ids, length));
  }

  /** @param {string | null} id By default, the first node. */
  #middleOf(id) {
    const { nodes } = this.#layout;
    const { x, y } = nodes.get(id ?? "") ?? nodes.values().next().value ?? { x: 0, y: 0 };
    return { x: x + NODE.width / 2, y };
  }

  /** @param {Page.Scope} scope */
  view(scope) {
    const edges = edgesOf(scope.topology);
    this.#arrange(scope.topology, edges);
    const [layout, viewport, slowest] = [this.#layout, this.#viewport, bottleneck(scope.topology)];
    const drawn = (/** @type {SVGSVGElement} */ svg) =>
      viewport.update(svg, layout, this.#middleOf(scope.selected ?? slowest));
    const height = `clamp(150px, ${layout.height + 64}px, 58vh)`;
    return [
      this.#toolbar(scope, slowest),
      h(
        "div.graph",
        { style: { height } },
        h(
          "svg.canvas",
          { drawn, tabindex: 0, role: "group", "aria-label": HELP, ...viewport.handlers },
          patterns(),
          h("g.world", {}, this.#edges(edges, scope.selected), this.#nodes(scope)),
        ),
        minimap(layout, slowest, (event) => viewport.jump(event)),
      ),
    ];
  }

  /**
   * @param {Page.Scope} scope
   * @param {string | null} slowest
   */
  #toolbar(scope, slowest) {
    const viewport = this.#viewport;
    const select = (/** @type {string | null} */ id) => {
      scope.select(id);
      if (id !== null) viewport.show(this.#middleOf(id));
    };
    return h(
      "div.toolbar",
      {},
      h("h2", { title: HELP }, "Graph"),
      sharesLegend(),
      h(
        "div.buttons",
        {},
        slowest !== null && h("button", { onclick: () => select(slowest) }, "Go to the bottleneck"),
        this.#finder.view({ ...scope, select }),
        h("button", { onclick: () => viewport.zoom(0.8), "aria-label": "Zoom out" }, "−"),
        h("button", { onclick: () => viewport.zoom(1.25), "aria-label": "Zoom in" }, "+"),
        h("button", { onclick: () => viewport.fit() }, "Fit"),
      ),
    );
  }

  /**
   * @param {Edge[]} edges
   * @param {string | null} selected
   */
  #edges(edges, selected) {
    const heaviest = Math.max(0, ...edges.map((edge) => flow(edge) ?? 0));
    const look = (/** @type {Edge} */ { from, to }) =>
      selected !== null && (from === selected || to === selected ? "lit" : "dimmed");
    return [
      edges.map((edge, at) => edgeLine(edge, this.#courses[at], heaviest, look(edge))),
      edges.map((edge, at) => edgeLabel(edge, this.#courses[at], look(edge))),
    ];
  }

  /** @param {Page.Scope} scope */
  #nodes({ topology, selected, select }) {
    return Array.from(this.#layout.nodes, ([id, spot]) =>
      node(id, topology.components[id], spot, {
        labels: this.#labels.map((it) => it.get(id) ?? id),
        isDimmed: this.#finder.excludes(id),
        flag: flagOf(topology, id),
        isSelected: id === selected,
        toggle: () => {
          // What was clicked must not slide from under the pointer.
          this.#viewport.isMoved = true;
          select(id === selected ? null : id);
        },
        reveal: () => this.#viewport.show(this.#middleOf(id)),
      }),
    );
  }
}

/**
 * The whole graph in a corner, while only a part of it is seen.
 * @param {Layout} layout
 * @param {string | null} slowest
 * @param {(event: PointerEvent) => void} jump
 */
function minimap({ nodes, width, height }, slowest, jump) {
  const scale = Math.min(200 / width, 150 / height);
  const size = { width: Math.max(width * scale, 56), height: Math.max(height * scale, 20) };
  const frame = { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none", ...size };
  return h(
    "svg.minimap",
    { ...frame, "aria-hidden": "true", onpointerdown: jump, onpointermove: jump },
    Array.from(nodes, ([id, { x, y }]) =>
      h("rect", { x, y: y - NODE.height / 2, ...NODE, class: id === slowest && "slowest" }),
    ),
    h("rect.seen"),
  );
}
