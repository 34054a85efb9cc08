// Which part of the graph is seen. It moves the drawing itself, so that a drag redraws nothing.

/** @import { Spot } from "./layout.js" */

const MARGIN = 24;
const LARGEST = 2;
/** Below this scale, small text gives way to large names. */
const READABLE = 0.62;
const [DRAG_THRESHOLD, KEY_STEP] = [4, 80];
/** @type {Record<string, number[] | undefined>} */
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Viewport {
  /** Until the user moves it, it follows the bottleneck and the size of the window. */
  isMoved = false;
  /** @type {SVGSVGElement | null} */
  #svg = null;
  #content = { width: 1, height: 1 };
  #size = { width: 1, height: 1 };
  /** The point of the graph that is in the middle. */
  #centre = { x: 0, y: 0 };
  #scale = 1;

  /**
   * @param {SVGSVGElement} svg It has a `.world`, and a `.minimap` beside it.
   * @param {{ width: number, height: number }} content
   * @param {Spot} interest What to show if the whole would be too small to read.
   */
  update(svg, content, interest) {
    [this.#svg, this.#content, this.#size] = [svg, content, svg.getBoundingClientRect()];
    if (!this.isMoved) {
      const fitting = Math.min(this.#fitting(), 1.1);
      [this.#centre, this.#scale] = [interest, fitting >= READABLE ? fitting : 0.8];
    }
    this.#apply();
  }

  fit() {
    this.#move(this.#centre, Math.min(this.#fitting(), 1.1));
  }

  /** @param {Spot} spot */
  show(spot) {
    this.#move(spot, Math.max(this.#scale, 0.8));
  }

  /**
   * @param {number} factor
   * @param {Spot} fixed What stays in place, in pixels from the middle.
   */
  zoom(factor, fixed = { x: 0, y: 0 }) {
    const scale = Math.max(Math.min(this.#scale * factor, LARGEST), Math.min(this.#fitting(), 0.5));
    const shift = 1 / this.#scale - 1 / scale;
    this.#move({ x: this.#centre.x + fixed.x * shift, y: this.#centre.y + fixed.y * shift }, scale);
  }

  handlers = {
    onpointerdown: (/** @type {PointerEvent} */ event) => this.#drag(event),
    // The wheel alone scrolls the page. A pinch comes as the wheel with Ctrl.
    onwheel: (/** @type {WheelEvent} */ event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const { width, height, left, top } = /** @type {Element} */ (
        this.#svg
      ).getBoundingClientRect();
      const fixed = { x: event.clientX - left - width / 2, y: event.clientY - top - height / 2 };
      this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120), fixed);
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      const arrow = ARROWS[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (arrow) this.#pan(arrow[0] * KEY_STEP, arrow[1] * KEY_STEP);
      else if (event.key === "+" || event.key === "=") this.zoom(1.25);
      else if (event.key === "-") this.zoom(0.8);
      else if (event.key === "0") this.fit();
      else return;
      event.preventDefault();
    },
  };

  /** Goes to where the minimap is pressed. @param {PointerEvent} event */
  jump(event) {
    if (event.buttons !== 1) return;
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    const x = ((event.clientX - box.left) / box.width) * this.#content.width;
    const y = ((event.clientY - box.top) / box.height) * this.#content.height;
    this.#move({ x, y }, this.#scale);
  }

  /** @param {PointerEvent} start */
  #drag(start) {
    const svg = this.#svg;
    if (!svg || start.button !== 0) return;
    let last = start;
    svg.onpointermove = (event) => {
      if (event.buttons === 0) return void (svg.onpointermove = null);
      const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (last === start && Math.hypot(dx, dy) < DRAG_THRESHOLD) return;
      // With the pointer captured, letting go is no click on a node.
      svg.setPointerCapture(event.pointerId);
      this.#pan(dx, dy);
      last = event;
    };
  }

  /**
   * @param {number} dx
   * @param {number} dy
   */
  #pan(dx, dy) {
    const { x, y } = this.#centre;
    this.#move({ x: x - dx / this.#scale, y: y - dy / this.#scale }, this.#scale);
  }

  #fitting() {
    const [size, content] = [this.#size, this.#content];
    return Math.min(
      (size.width - 2 * MARGIN) / content.width,
      (size.height - 2 * MARGIN) / content.height,
    );
  }

  /**
   * @param {Spot} centre
   * @param {number} scale
   */
  #move(centre, scale) {
    [this.#centre, this.#scale, this.isMoved] = [centre, scale, true];
    this.#apply();
  }

  #apply() {
    const [svg, scale, content] = [this.#svg, this.#scale, this.#content];
    if (!svg) return;
    const [width, height] = [this.#size.width / scale, this.#size.height / scale];
    const x = confine(this.#centre.x, width - (2 * MARGIN) / scale, content.width);
    const y = confine(this.#centre.y, height - (2 * MARGIN) / scale, content.height);
    this.#centre = { x, y };
    const seen = { x: x - width / 2, y: y - height / 2, width, height };
    svg
      .querySelector(".world")
      ?.setAttribute("transform", `scale(${scale}) translate(${-seen.x} ${-seen.y})`);
    svg.toggleAttribute("data-far", scale < READABLE);
    svg.toggleAttribute("data-whole", width >= content.width && height >= content.height);
    const frame = svg.parentElement?.querySelector(".minimap .seen");
    Object.entries(seen).forEach(([name, value]) => frame?.setAttribute(name, String(value)));
  }
}

/**
 * Keeps the graph from being dragged out of sight, and centres it where it fits.
 * @type {(centre: number, seen: number, whole: number) => number}
 */
function confine(centre, seen, whole) {
  return seen >= whole ? whole / 2 : Math.max(seen / 2, Math.min(centre, whole - seen / 2));
}
