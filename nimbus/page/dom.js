// Views describe the whole page, and this changes only what differs. So scroll, selection, focus
// and open <details> last through a refresh. A string only ever becomes a text node.

/**
 * Attributes, and these: `key` tells apart the items of a list; `style` holds CSS properties;
 * `on...` are event handlers; `drawn` is called with the element after each redraw.
 * @typedef {Record<string, unknown>} Props
 */
/** @typedef {{ tag: string, props: Props, children: Child[] }} Shape */
/** @typedef {Shape | string | number | null | undefined | false | Children} Child */
/** @typedef {Array<Child>} Children */
/** @typedef {{ node: Node, props: Props, children: Map<string, Drawn> }} Drawn */

const SVG = "http://www.w3.org/2000/svg";

/**
 * @param {string} tag With any classes, as in `td.number`.
 * @param {Props} [props]
 * @param {Child[]} children
 * @returns {Shape}
 */
export function h(tag, props = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const all = [...classes, props.class].flat().filter(Boolean).join(" ");
  return { tag: name, props: { ...props, class: all || null }, children };
}

let draw = () => {};
let isDue = false;

/**
 * @param {Element} root
 * @param {() => Child} view
 */
export function mount(root, view) {
  /** @type {Map<string, Drawn>} */
  let drawn = new Map();
  draw = () => {
    isDue = false;
    /** @type {(() => void)[]} */
    const hooks = [];
    drawn = patchChildren(root, drawn, [view()], hooks);
    hooks.forEach((hook) => hook());
  };
  draw();
}

/** Draws the page again soon, once however often it is asked. */
export function redraw() {
  if (!isDue) queueMicrotask(draw);
  isDue = true;
}

/**
 * Names each child by its key or its place, so that one that comes and goes shifts no other.
 * @param {Child[]} children
 * @param {string} path
 * @param {Map<string, Shape | string>} named
 */
function nameAll(children, path = "", named = new Map()) {
  children.forEach((child, place) => {
    if (child === null || child === undefined || child === false) return;
    if (Array.isArray(child)) return void nameAll(child, `${path}${place}.`, named);
    if (typeof child !== "object") return void named.set(`${path}${place}`, String(child));
    let name = `${path}${child.tag} ${child.props.key ?? place}`;
    if (named.has(name)) name += ` ${place}`;
    named.set(name, child);
  });
  return named;
}

/**
 * @param {Element} parent
 * @param {Map<string, Drawn>} before
 * @param {Child[]} children
 * @param {(() => void)[]} hooks
 */
function patchChildren(parent, before, children, hooks) {
  const wanted = nameAll(children);
  for (const [name, { node }] of before) if (!wanted.has(name)) parent.removeChild(node);

  /** @type {Map<string, Drawn>} */
  const after = new Map();
  let next = parent.firstChild;
  for (const [name, shape] of wanted) {
    const drawn = before.get(name) ?? create(parent, shape);
    if (drawn.node === next) next = next.nextSibling;
    else place(parent, drawn.node, next);
    patch(drawn, shape, hooks);
    after.set(name, drawn);
  }
  return after;
}

/**
 * @param {Element} parent
 * @param {Node} node
 * @param {Node | null} next
 */
function place(parent, node, next) {
  const focused = document.activeElement;
  parent.insertBefore(node, next);
  // Moving a node takes the focus from it.
  if (focused instanceof HTMLElement && node.contains(focused)) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {Shape | string} shape
 * @returns {Drawn}
 */
function create(parent, shape) {
  const empty = { props: {}, children: new Map() };
  if (typeof shape === "string") return { node: document.createTextNode(""), ...empty };
  const space = shape.tag === "svg" ? SVG : parent.namespaceURI;
  return { node: document.createElementNS(space, shape.tag), ...empty };
}

/**
 * @param {Drawn} drawn
 * @param {Shape | string} shape
 * @param {(() => void)[]} hooks
 */
function patch(drawn, shape, hooks) {
  if (typeof shape === "string") {
    if (drawn.node.nodeValue !== shape) drawn.node.nodeValue = shape;
    return;
  }
  const element = /** @type {HTMLElement} */ (drawn.node);
  drawn.children = patchChildren(element, drawn.children, shape.children, hooks);
  for (const name of Object.keys({ ...drawn.props, ...shape.props })) {
    if (shape.props[name] !== drawn.props[name]) set(element, name, shape.props[name]);
  }
  drawn.props = shape.props;
  const hook = shape.props.drawn;
  if (typeof hook === "function") hooks.push(() => hook(element));
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {unknown} value
 */
function set(element, name, value) {
  if (name === "key" || name === "drawn") return;
  if (name === "style") Object.assign(element.style, value);
  else if (name === "value" || name.startsWith("on")) Reflect.set(element, name, value ?? null);
  else if (value === null || value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}
